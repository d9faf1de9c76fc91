/**
 * A backup is gzipped lines of JSON: a header, one line for each entry of the store, and a count.
 * It holds no master secret, only a hash by which `restore` knows whether it has the right one.
 */
import { createReadStream } from 'node:fs';
import { createInterface } from 'node:readline';
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import * as z from 'zod';
import type { Store } from '../../protocol/store.ts';
import { EXIT, Failure } from '../failure.ts';

const FORMAT = 'anonpass-store';
const VERSION = 1;

const Header = z.object({
  format: z.literal(FORMAT),
  version: z.int(),
  id: z.string(),
  master: z.string().nullable(),
});
export type Header = z.infer<typeof Header>;

/** Expiry is absolute here, so that time in a drawer counts. */
const Saved = z.strictObject({ key: z.string(), value: z.string(), expiresAt: z.number().optional() });
export type Saved = z.infer<typeof Saved>;

const Count = z.strictObject({ entries: z.int() });

const CHUNK_CHARACTERS = 64 * 1024;

/** JSON leaves these two characters bare, and newer versions of Node end a line at them. */
function line(value: object): string {
  return `${JSON.stringify(value).replaceAll('\u2028', '\\u2028').replaceAll('\u2029', '\\u2029')}\n`;
}

export async function* backupText(
  store: Store,
  about: Pick<Header, 'id' | 'master'>,
  counted: (entries: number) => void,
): AsyncIterable<string> {
  let chunk = line({ format: FORMAT, version: VERSION, ...about, createdAt: new Date() });
  let entries = 0;
  for await (const { key, value, ttlMs } of store.scan('')) {
    chunk += line({ key, value, expiresAt: ttlMs === undefined ? undefined : Date.now() + ttlMs });
    entries++;
    if (chunk.length < CHUNK_CHARACTERS) continue;
    yield chunk;
    chunk = '';
  }
  yield chunk + line({ entries });
  counted(entries);
}

async function* jsonLines(file: string): AsyncIterable<unknown> {
  // An error in either stream reaches the loop below.
  const input = pipeline(createReadStream(file), createGunzip(), () => {});
  try {
    for await (const text of createInterface({ input })) yield JSON.parse(text);
  } catch (error) {
    const { syscall, message } = error as NodeJS.ErrnoException;
    throw syscall ? new Failure(`Cannot read the backup: ${message}`, EXIT.usage) : damaged(file);
  } finally {
    input.destroy();
  }
}

function damaged(file: string): Failure {
  return new Failure(`${file} is damaged or cut short, or "anonpass backup" did not write it.`, EXIT.usage);
}

/** Hands each entry to `take`. It knows that the file is whole only at the end, where it returns the header. */
export async function readBackup(file: string, take?: (entry: Saved) => Promise<void>): Promise<Header> {
  let header: Header | undefined;
  let entries = 0;
  let stated: number | undefined;
  for await (const json of jsonLines(file)) {
    if (header === undefined) {
      header = Header.safeParse(json).data;
      if (header === undefined) throw damaged(file);
      if (header.version === VERSION) continue;
      throw new Failure(
        `${file} is in format ${header.version}; this release reads format ${VERSION}.`,
        EXIT.usage,
      );
    }
    if (stated !== undefined) throw damaged(file);
    const entry = Saved.safeParse(json).data;
    if (entry) {
      entries++;
      await take?.(entry);
    } else {
      stated = Count.safeParse(json).data?.entries ?? -1;
    }
  }
  if (header === undefined || stated !== entries) throw damaged(file);
  return header;
}
