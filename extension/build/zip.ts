import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { zipSync } from 'fflate';
import { filesIn } from './files.ts';

/** A zip whose bytes depend only on the names and contents of the files, so anyone can check a store's copy. */
export function zipFolder(folder: string): Uint8Array {
  const entries = filesIn(folder).map((name) => [name, readFileSync(join(folder, name))] as const);
  // A zip holds local time, so this date is the same in every time zone.
  return zipSync(Object.fromEntries(entries), { level: 9, mtime: new Date(2020, 0, 1, 12) });
}
