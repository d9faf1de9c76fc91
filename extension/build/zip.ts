import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { zipSync } from 'fflate';
import { filesIn } from './files.ts';

/** The Chrome Web Store assigns a key of its own, and refuses a manifest that has one. */
function forStore(name: string, content: Buffer): Buffer {
  if (name !== 'manifest.json') return content;
  return Buffer.from(JSON.stringify({ ...JSON.parse(content.toString()), key: undefined }, undefined, 2));
}

/** A zip whose bytes depend only on the names and contents of the files, so anyone can check a store's copy. */
export function zipFolder(folder: string): Uint8Array {
  const entries = filesIn(folder).map((name) => [name, forStore(name, readFileSync(join(folder, name)))]);
  // A zip holds local time, so this date is the same in every time zone.
  return zipSync(Object.fromEntries(entries), { level: 9, mtime: new Date(2020, 0, 1, 12) });
}
