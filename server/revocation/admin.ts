/** Revocation in the admin API. Every call but a reissue is safe to repeat as it is. */
import * as z from 'zod';
import { MAX_BANS, MAX_HANDLES } from '../../protocol/revocation/http.ts';
import { IdempotencyHeader, Refused, repeatable, subscriptionAt, type AdminApi } from '../admin/api.ts';
import type { Base } from '../base.ts';
import { MAX_REFERENCE_LENGTH } from '../subscriptions/subscription.ts';
import { revocationsOf, type Revocations } from './revocations.ts';
import { RevocationStatus } from './status.ts';

const MAX_ROSTER_BYTES = 32 * 1024 * 1024;
const params = z.object({ id: z.string() });
const Changed = RevocationStatus.pick({ inForceBy: true }).extend({ changed: z.boolean() });
const response = { 200: Changed, default: Refused };
const Sessions = z.strictObject({
  references: z
    .array(z.string().max(200))
    .min(1)
    .max(MAX_BANS)
    .describe('Each is key.idx.tok, as the gateway reports it.'),
});
const Roster = z.strictObject({
  references: z
    .array(z.string().max(MAX_REFERENCE_LENGTH))
    .max(MAX_HANDLES)
    .describe("The references of the members' subscriptions."),
});

export function addRevocationRoutes(api: AdminApi, base: Base): void {
  async function change(
    work: (revocations: Revocations) => Promise<boolean>,
  ): Promise<z.infer<typeof Changed>> {
    const revocations = await revocationsOf(base);
    return { changed: await work(revocations), inForceBy: (await revocations.status()).inForceBy };
  }

  api.get(
    '/v1/revocation',
    {
      schema: {
        operationId: 'getRevocation',
        summary: 'Read where the list stands',
        response: { 200: RevocationStatus, default: Refused },
      },
    },
    async () => (await revocationsOf(base)).status(),
  );

  for (const [action, summary] of [
    ['revoke', "Take back a subscription's credentials"],
    ['forgive', 'Undo a revocation'],
  ] as const) {
    api.post(
      `/v1/subscriptions/:id/${action}`,
      { schema: { operationId: `${action}Subscription`, summary, params, response } },
      (request) =>
        change(async (revocations) => revocations[action](await subscriptionAt(base, request.params.id))),
    );
  }

  api.post(
    '/v1/subscriptions/:id/reissue',
    {
      schema: {
        operationId: 'reissueSubscription',
        summary: 'Replace a lost or stolen credential, and its code',
        params,
        headers: IdempotencyHeader,
        response: { 200: Changed.pick({ inForceBy: true }).extend({ code: z.string() }), default: Refused },
      },
    },
    async (request) => {
      const revocations = await revocationsOf(base);
      const code = await revocations.reissue(
        await subscriptionAt(base, request.params.id),
        await repeatable(base, request),
      );
      return { code, inForceBy: (await revocations.status()).inForceBy };
    },
  );

  for (const [action, summary] of [
    ['ban', "Shut out the owners of sessions until their key's period ends"],
    ['unban', 'Lift bans'],
  ] as const) {
    api.post(
      `/v1/revocation/${action}`,
      { schema: { operationId: `${action}Sessions`, summary, body: Sessions, response } },
      (request) => change((revocations) => revocations[action](request.body.references)),
    );
  }

  api.post(
    '/v1/revocation/roster',
    {
      bodyLimit: MAX_ROSTER_BYTES,
      schema: {
        operationId: 'setRoster',
        summary: 'Replace the members, for allow mode',
        body: Roster,
        response,
      },
    },
    (request) => change((revocations) => revocations.setRoster(request.body.references)),
  );
}
