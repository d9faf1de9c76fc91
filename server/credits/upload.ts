/** An offline terminal's records, on their way to the server. */
import { CREDIT_PATHS, MAX_RECORDS_PER_CALL } from '../../protocol/credits.ts';
import { AnonPassError, isErrorCode } from '../../protocol/errors.ts';
import { ErrorAnswer, MAX_BODY_BYTES } from '../../protocol/http.ts';
import type { Entry, Store } from '../../protocol/store.ts';
import { ask } from '../outbound.ts';
import { decodeRecord } from '../records.ts';
import { SERIAL_PREFIX, type Spent } from './ledger.ts';
import type { TerminalFile } from './terminal-file.ts';

const TIMEOUT_MS = 30_000;

async function send({ server, token }: TerminalFile, records: string[]): Promise<void> {
  const question = { body: { records }, token, timeoutMs: TIMEOUT_MS, maxBytes: MAX_BODY_BYTES };
  const { status, json } = await ask(server + CREDIT_PATHS.records, question).catch((cause: unknown) => {
    throw new AnonPassError('unavailable', 'The server could not be reached. The records are kept.', {
      cause,
    });
  });
  if (status === 200) return;
  const { data: refusal } = ErrorAnswer.safeParse(json);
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
