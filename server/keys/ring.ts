/** All of a service's keys, as one record of the store, and how that record moves on with time. */
import { createHash, generateKeyPairSync } from 'node:crypto';
import type { JWK } from 'jose';
import { calculateJwkThumbprint } from 'jose/jwk/thumbprint';
import { toBase64url } from '../../protocol/base64url.ts';
import { periodEndMs, type Period } from '../../protocol/epochs.ts';
import { TICKET_ALGORITHM } from '../../protocol/tickets.ts';
import type { Base } from '../base.ts';
import type { PeriodLength } from './calendar.ts';
import { periodDue, ticketKeyDue } from './schedule.ts';

export const RING_KEY = 'server:keys';

/** A line of keys whose periods follow one another. */
export interface KeySeries {
  readonly name: string;
  /** In place of the service's own. */
  readonly period?: PeriodLength;
  /** For how long a key is kept and published after its period. */
  keepMs(period: Period): number;
  generate(
    terms: Period & { readonly seats: number },
  ): Promise<{ publicKey: Uint8Array; secretKey: Uint8Array }>;
}

export interface StoredPeriodKey extends Period {
  readonly series: string;
  readonly keyId: string;
  readonly seats: number;
  readonly publicKey: string;
  readonly sealed: string;
  readonly dropAt: number;
}

export interface StoredTicketKey {
  readonly jwk: JWK & { readonly kty: string; readonly kid: string };
  readonly sealed: string;
  readonly signsFrom: number;
}

export interface Ring {
  readonly revision: number;
  /** Both are oldest first. */
  readonly periodKeys: readonly StoredPeriodKey[];
  readonly ticketKeys: readonly StoredTicketKey[];
}

/** Dropping a key cannot be undone, so it goes by a time that may be a little earlier. */
export interface Moment {
  readonly nowMs: number;
  readonly dropMs: number;
}

export const EMPTY_RING: Ring = { revision: 0, periodKeys: [], ticketKeys: [] };

async function newPeriodKey(
  { vault, settings }: Base,
  series: KeySeries,
  period: Period,
): Promise<StoredPeriodKey> {
  const terms = { ...period, seats: settings.seats };
  const { publicKey, secretKey } = await series.generate(terms);
  const keyId = createHash('sha256').update(publicKey).digest('base64url');
  return {
    ...terms,
    series: series.name,
    keyId,
    publicKey: toBase64url(publicKey),
    sealed: vault.seal(keyId, secretKey),
    dropAt: periodEndMs(period) + series.keepMs(period),
  };
}

async function newTicketKey({ vault }: Base, signsFrom: number): Promise<StoredTicketKey> {
  const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const jwk = { ...publicKey.export({ format: 'jwk' }), kty: 'EC', alg: TICKET_ALGORITHM, use: 'sig' };
  const kid = await calculateJwkThumbprint(jwk);
  const sealed = vault.seal(kid, privateKey.export({ format: 'der', type: 'pkcs8' }));
  return { jwk: { ...jwk, kid }, sealed, signsFrom };
}

async function periodKeysAt(
  base: Base,
  ring: Ring,
  allSeries: readonly KeySeries[],
  { nowMs, dropMs }: Moment,
): Promise<StoredPeriodKey[]> {
  const keys = [...ring.periodKeys];
  for (const series of allSeries) {
    const due = (): Period | undefined =>
      periodDue(
        keys.findLast((key) => key.series === series.name),
        { ...base.settings, period: series.period ?? base.settings.period },
        nowMs,
      );
    for (let period = due(); period; period = due()) keys.push(await newPeriodKey(base, series, period));
  }
  return keys.filter((key) => dropMs < key.dropAt);
}

async function ticketKeysAt(base: Base, ring: Ring, { nowMs, dropMs }: Moment): Promise<StoredTicketKey[]> {
  const { maxEpochs, epochSeconds, ticketKeySeconds, credits } = base.settings;
  const longestEpoch = Math.max(epochSeconds, ...ring.periodKeys.map((key) => key.epochSeconds));
  const longestTicketMs =
    Math.max((maxEpochs + 1) * longestEpoch, (credits?.articleSeconds ?? 0) + longestEpoch) * 1000;
  const keys = ring.ticketKeys.filter(
    (_key, i, all) => dropMs < (all[i + 1]?.signsFrom ?? Infinity) + longestTicketMs,
  );
  const signsFrom = ticketKeyDue(keys.at(-1)?.signsFrom, ticketKeySeconds, nowMs);
  return signsFrom === undefined ? keys : [...keys, await newTicketKey(base, signsFrom)];
}

/** Adds the keys that are due and drops those that are spent. With nothing to do it returns `ring` itself. */
export async function advance(
  base: Base,
  ring: Ring,
  series: readonly KeySeries[],
  moment: Moment,
): Promise<Ring> {
  const periodKeys = await periodKeysAt(base, ring, series, moment);
  const ticketKeys = await ticketKeysAt(base, ring, moment);
  const same = <T>(a: readonly T[], b: readonly T[]): boolean =>
    a.length === b.length && a.every((x, i) => x === b[i]);
  if (same(periodKeys, ring.periodKeys) && same(ticketKeys, ring.ticketKeys)) return ring;
  return { revision: ring.revision + 1, periodKeys, ticketKeys };
}
