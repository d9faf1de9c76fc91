/** An offline terminal's records, on their way to the server. */
import { request } from 'undici';
import { CREDIT_PATHS, MAX_RECORDS_PER_CALL } from '../../protocol/credits.ts';
import { AnonPassError, isErrorCode } from '../../protocol/errors.ts';
import { ErrorAnswer } from '../../protocol/http.ts';
import type { Entry, Store } from '../../protocol/store.ts';
import { decodeRecord } from '../records.ts';
import { SERIAL_PREFIX, type Spent } from './ledger.ts';
import type { TerminalFile } from './terminal-file.ts';

const TIMEOUT_MS = 30_000;

async function send({ server, token }: TerminalFile, records: string[]): Promise<void> {
  const url = new URL(CREDIT_PATHS.records, server);
  const headers = { host: url.host, authorization: `Bearer ${token}`, 'content-type': 'application/json' };
  // Node does not always resolve these names.
  if (url.hostname.endsWith('.localhost')) url.hostname = '127.0.0.1';
  const options = {
    method: 'POST',
    headers,
    body: JSON.stringify({ records }),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  };
  const response = await request(url, options).catch((cause: unknown) => {
    throw new AnonPassError('unavailable', 'The server could not be reached. The records are kept.', {
      cause,
    });
  });
  const { data: refusal } = ErrorAnswer.safeParse(await response.body.json().catch(() => undefined));
  if (response.statusCode === 200) return;
  throw new AnonPassError(
    isErrorCode(refusal?.error) ? refusal.error : 'unavailable',
    refusal?.message ?? 'The server did not take the records.',
  );
}

/** A record is marked only after the server has it, and the server ignores one that comes twice. */
export async function uploadRecords(store: Store, file: TerminalFile): Promise<number> {
  let count = 0;
  let batch: Entry[] = [];
  const markOf = (key: string): string => `credits:uploaded1:${key.slice(SERIAL_PREFIX.length)}`;
  const flush = async (): Promise<void> => {
    await send(
      file,
      batch.map(({ value }) => decodeRecord<Spent>(value).record),
    );
    await Promise.all(
      batch.map(({ key, ttlMs }) => store.commit({ put: [{ key: markOf(key), value: '1', ttlMs }] })),
    );
    count += batch.length;
    batch = [];
  };
  for await (const entry of store.scan(SERIAL_PREFIX)) {
    if ((await store.get(markOf(entry.key))) === undefined) batch.push(entry);
    if (batch.length === MAX_RECORDS_PER_CALL) await flush();
  }
  if (batch.length > 0) await flush();
  return count;
}
