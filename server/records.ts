/** What the server keeps in the store is JSON with a version. */
import { AnonPassError } from '../protocol/errors.ts';

const VERSION = 1;

export function encodeRecord(record: object): string {
  return JSON.stringify({ version: VERSION, ...record });
}

export function decodeRecord<T extends object>(text: string): T {
  const { version, ...record } = JSON.parse(text) as { version: unknown };
  if (version !== VERSION) {
    throw new AnonPassError('unavailable', 'The store holds data from a newer version of Anon-Pass.');
  }
  return record as T;
}
