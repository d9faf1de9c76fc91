/** Copies a store to a file and a file to a store, of either kind, an entry at a time. */
import { createHash, randomUUID } from 'node:crypto';
import { createWriteStream, existsSync, renameSync, rmSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import { createGzip } from 'node:zlib';
import type { Entry, Store } from '../../protocol/store.ts';
import { cannotWrite, EXIT, Failure } from '../failure.ts';
import { backupText, readBackup } from './backup-file.ts';
import type { Config } from './config.ts';
import { RESTORING_KEY } from './open.ts';

const WRITES_AT_ONCE = 500;

function masterHash({ keys }: Config): string | null {
  if (keys.master === undefined) return null;
  return createHash('sha256').update('anonpass/1/backup').update(keys.master, 'base64').digest('hex');
}

/** The file appears only when it is whole. Gives the number of entries. */
export async function backUp(store: Store, config: Config, file: string): Promise<number> {
  if (existsSync(file)) throw new Failure(`${file} exists already, and was left as it is.`);
  const id = randomUUID();
  const draft = `${file}.${id}.part`;
  const handle = await open(draft, 'wx', 0o600).catch((error: unknown) => {
    throw cannotWrite(file, error);
  });
  let entries = 0;
  try {
    await pipeline(
      backupText(store, { id, master: masterHash(config) }, (count) => (entries = count)),
      createGzip(),
      createWriteStream(draft, { fd: handle, flush: true }),
    );
    renameSync(draft, file);
  } finally {
    rmSync(draft, { force: true });
  }
  return entries;
}

/** Marks the store as unfinished. It must be empty, or hold an interrupted restore of the same backup. */
async function begin(store: Store, id: string): Promise<void> {
  if ((await store.get(RESTORING_KEY)) === id) return;
  const { done } = await store.scan('')[Symbol.asyncIterator]().next();
  const marker = { key: RESTORING_KEY, value: id };
  if (
    done &&
    (await store.commit({ expect: [{ ...marker, value: undefined }], put: [marker], durable: true }))
  )
    return;
  throw new Failure(
    'The store is not empty. Move the store folder away, or choose a new store.prefix for Redis.',
  );
}

/** Writes nothing unless the whole file is sound. Gives the number of entries that had not yet expired. */
export async function restore(store: Store, config: Config, file: string): Promise<number> {
  const { id, master } = await readBackup(file);
  if (master !== null && master !== masterHash(config)) {
    throw new Failure(
      'This backup needs the master secret that it was made with. Copy keys/master here.',
      EXIT.usage,
    );
  }
  await begin(store, id);
  const waiting: Entry[] = [];
  let restored = 0;
  const write = async (): Promise<void> => {
    restored += waiting.length;
    await Promise.all(waiting.splice(0).map((entry) => store.commit({ put: [entry], durable: true })));
  };
  await readBackup(file, async ({ key, value, expiresAt }) => {
    const ttlMs = expiresAt === undefined ? undefined : expiresAt - Date.now();
    if (ttlMs === undefined || ttlMs > 0) waiting.push({ key, value, ttlMs });
    if (waiting.length >= WRITES_AT_ONCE) await write();
  });
  await write();
  await store.commit({ remove: [RESTORING_KEY], durable: true });
  return restored;
}
