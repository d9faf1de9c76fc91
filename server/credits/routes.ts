/** The calls that credits add to the server, and to its admin API. */
import type { FastifyInstance } from 'fastify';
import * as z from 'zod';
import { fromBase64url } from '../../protocol/base64url.ts';
import {
  CREDIT_PATHS,
  MAX_RECORDS_PER_CALL,
  RecordsRequest,
  TransactionRequest,
} from '../../protocol/credits.ts';
import { AnonPassError } from '../../protocol/errors.ts';
import { limitAddress } from '../address-limit.ts';
import { IdempotencyHeader, Refused, repeatable, type AdminApi } from '../admin/api.ts';
import type { Base } from '../base.ts';
import { bearerOf, call, isToken, messageOf } from '../http.ts';
import type { Service } from '../service.ts';
import { subscriptionOf } from '../subscriptions/guessing.ts';
import { openWallet } from './accounts.ts';
import { fileRecords } from './audit.ts';
import { CREDITS_SERIES } from './keys.ts';
import { OnlineTerminal } from './online.ts';
import { MAX_AMOUNT, type CreditsSettings } from './settings.ts';
import { terminalToken } from './terminal-file.ts';
import { cancelVoucher, createVoucher } from './vouchers.ts';

export function addCredits(app: FastifyInstance, service: Service, settings: CreditsSettings): void {
  const { clock, store, keyring } = service;
  const online = new OnlineTerminal(service, settings);

  app.post(CREDIT_PATHS.wallet, call('wallet'), async (request, reply) => {
    const message = messageOf(request);
    const subscription = await subscriptionOf(service, request, reply);
    return { answer: await openWallet(service, settings, subscription, message), now: clock() };
  });

  app.post(CREDIT_PATHS.transaction, call('transaction'), async (request, reply) => {
    const { data } = TransactionRequest.safeParse(request.body);
    if (!data)
      throw new AnonPassError(
        'malformed',
        'The body must be {"message": "<base64url>", "intent": "<JSON text>"}.',
      );
    const limit = { what: 'unpaid transactions', perMinute: settings.unpaidPerMinute, counts: true };
    const limitUnpaid = (): Promise<void> => limitAddress(service, reply, limit);
    return {
      ...(await online.transact(fromBase64url(data.message), data.intent, limitUnpaid)),
      now: clock(),
    };
  });

  app.post(CREDIT_PATHS.records, call('records'), async (request) => {
    const token = bearerOf(request);
    const [terminal = ''] = token.split(':');
    if (!settings.terminals.includes(terminal) || !isToken(token, terminalToken(service, terminal))) {
      throw new AnonPassError('unauthorized', 'That is not the token of a terminal.');
    }
    const { data } = RecordsRequest.safeParse(request.body);
    if (!data)
      throw new AnonPassError(
        'malformed',
        `The body must be {"records": [up to ${MAX_RECORDS_PER_CALL}, in base64url]}.`,
      );
    await fileRecords(store, keyring.keysOf(CREDITS_SERIES), data.records, clock());
    return { now: clock() };
  });
}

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
