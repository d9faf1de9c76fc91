/** Takes in the records of offline terminals, and names those who spent one state twice. */
import { createHash } from 'node:crypto';
import { fromBase64url, toBase64url } from '../../protocol/base64url.ts';
import type { Store } from '../../protocol/store.ts';
import { identifyDoubleSpender, readSpendRecord } from '../../wasm-crypto/credits/index.ts';
import { initCrypto } from '../../wasm-crypto/index.ts';
import { decodeRecord, encodeRecord, keepFirst } from '../records.ts';
import { accountOf, type Account } from './accounts.ts';
import { serialTtlMs, type CreditsKey } from './keys.ts';
import { serialKey, type Spent } from './ledger.ts';

const CLASH_PREFIX = 'credits:clash:';
/** Any two true records name the holder; more are tried in case a terminal has sent false ones. */
const MAX_RECORDS_TRIED = 32;

interface Clash {
  readonly records: readonly [string, string];
}

export interface DoubleSpender {
  readonly account: Account;
  readonly identity: string;
  readonly proof: string;
}

/** From then on the serial is refused online too. Records of keys that are gone are passed over. */
export async function fileRecords(
  store: Store,
  keys: readonly CreditsKey[],
  records: readonly string[],
  nowMs: number,
): Promise<void> {
  await initCrypto();
  const readable = records.map((record) => ({ record, ...readSpendRecord(fromBase64url(record)) }));
  await Promise.all(
    readable.map(async ({ record, keyId, serial }) => {
      const creditsKey = keys.find((key) => key.keyId === toBase64url(keyId));
      if (creditsKey === undefined) return;
      const ttlMs = serialTtlMs(creditsKey, nowMs);
      const earlier = (await keepFirst<Spent>(store, serialKey(serial), { record }, ttlMs)).kept.record;
      if (earlier === record) return;
      const clash: Clash = { records: [earlier, record] };
      const name = CLASH_PREFIX + createHash('sha256').update(record).digest('base64url');
      await store.commit({ put: [{ key: name, value: encodeRecord(clash), ttlMs }], durable: true });
    }),
  );
}

export async function findDoubleSpenders(store: Store): Promise<DoubleSpender[]> {
  await initCrypto();
  const bySerial = new Map<string, string[]>();
  for await (const { value } of store.scan(CLASH_PREFIX)) {
    const [first, later] = decodeRecord<Clash>(value).records;
    const records = bySerial.get(first) ?? [first];
    if (records.length < MAX_RECORDS_TRIED) bySerial.set(first, [...records, later]);
  }

  const named = new Map<string, DoubleSpender>();
  for (const texts of bySerial.values()) {
    const records = texts.map(fromBase64url);
    for (const accusation of records.flatMap((a, i) =>
      records.slice(0, i).map((b) => identifyDoubleSpender(a, b)),
    )) {
      if (accusation === undefined) continue;
      const identity = toBase64url(accusation.identity);
      const account = await accountOf(store, identity);
      if (account) named.set(identity, { account, identity, proof: toBase64url(accusation.proof) });
    }
  }
  return [...named.values()];
}
