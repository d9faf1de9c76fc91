/** Vouchers in the admin API. */
import * as z from 'zod';
import { IdempotencyHeader, Refused, repeatable, type AdminApi } from '../admin/api.ts';
import type { Base } from '../base.ts';
import { MAX_AMOUNT } from './settings.ts';
import { cancelVoucher, createVoucher } from './vouchers.ts';

export function addVoucherRoutes(api: AdminApi, base: Base): void {
  const Voucher = z.strictObject({ voucher: z.string().max(200) });
  const create = {
    operationId: 'createVoucher',
    summary: 'Create a voucher for credits, good once',
    headers: IdempotencyHeader,
    body: z.strictObject({ amount: z.int().min(1).max(MAX_AMOUNT) }),
    response: { 201: Voucher, default: Refused },
  };
  api.post('/v1/vouchers', { schema: create }, async (request, reply) => {
    const { idempotencyKey } = await repeatable(base, request);
    const voucher = await createVoucher(
      base,
      request.body.amount,
      idempotencyKey && `admin ${idempotencyKey}`,
    );
    return reply.code(201).send({ voucher });
  });

  const cancel = {
    operationId: 'cancelVoucher',
    summary: 'Cancel a voucher, unless it has been redeemed',
    body: Voucher,
    response: { 200: z.object({ cancelled: z.boolean() }), default: Refused },
  };
  api.post('/v1/vouchers/cancel', { schema: cancel }, async (request) => ({
    cancelled: await cancelVoucher(base, request.body.voucher),
  }));
}
