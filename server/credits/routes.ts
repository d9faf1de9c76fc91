/** The calls that credits add to the server. */
import type { FastifyInstance } from 'fastify';
import { fromBase64url } from '../../protocol/base64url.ts';
import {
  CREDIT_PATHS,
  MAX_RECORDS_PER_CALL,
  RecordsRequest,
  TransactionRequest,
} from '../../protocol/credits.ts';
import { AnonPassError } from '../../protocol/errors.ts';
import { limitAddress } from '../address-limit.ts';
import { bearerOf, call, isToken, messageOf } from '../http.ts';
import type { Service } from '../service.ts';
import { subscriptionOf } from '../subscriptions/guessing.ts';
import { openWallet } from './accounts.ts';
import { fileRecords } from './audit.ts';
import { CREDITS_SERIES } from './keys.ts';
import { OnlineTerminal } from './online.ts';
import type { CreditsSettings } from './settings.ts';
import { terminalToken } from './terminal-file.ts';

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
