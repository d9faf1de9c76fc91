/** Makes a deployment large: many tokens in its table, or many subscriptions. */
import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { pipeline } from 'node:stream/promises';
import { withService } from '../../../cli/deployment/open.ts';
import { toBase64url } from '../../../protocol/base64url.ts';
import { epochAt } from '../../../protocol/epochs.ts';
import { tokenEntries } from '../../../server/sessions/token-table.ts';
import { COMMAND, SEATS, type Deployment } from './deployment.ts';
import { currentKey } from './traffic.ts';

const BATCH = 1000;
const TOKEN_BYTES = 48;
const IMPORT_HEAP_MB = 128;

/** Returns the bytes of Redis's memory that each entry takes. The tokens are random bytes, with no proof. */
export async function fillTable(deployment: Deployment, entries: number): Promise<number> {
  const decoded = await currentKey(deployment);
  const key = { ...decoded, keyId: toBase64url(decoded.keyId), publicKey: decoded.bytes };
  const epoch = epochAt(Date.now(), key.epochSeconds) + 1;
  const before = await deployment.redis('used_memory');
  await withService(deployment.folder, async ({ store }) => {
    for (let batch = 0; batch * BATCH < entries; batch++) {
      const bytes = randomBytes(BATCH * TOKEN_BYTES);
      const tokens = Array.from({ length: BATCH }, (_, i) => ({
        epoch,
        index: 0n,
        token: bytes.subarray(i * TOKEN_BYTES, (i + 1) * TOKEN_BYTES),
      }));
      await store.claim({
        value: toBase64url(randomBytes(32)),
        keys: tokenEntries(key, { seat: batch % SEATS, tokens }, Date.now()),
      });
    }
  });
  return ((await deployment.redis('used_memory')) - before) / entries;
}

function* csv(rows: number): Iterable<string> {
  yield 'email,until\n';
  for (let first = 0; first < rows; first += BATCH) {
    yield Array.from({ length: BATCH }, (_, i) => `reader${first + i}@example.org,2090-01-31\n`).join('');
  }
}

/** Runs the real import with a small heap, so that it fails if its memory grows with the file. */
export async function importSubscriptions({ folder }: Deployment, rows: number): Promise<void> {
  const args = [
    `--max-old-space-size=${IMPORT_HEAP_MB}`,
    COMMAND,
    'subscriptions',
    'import',
    '-',
    '--data',
    folder,
  ];
  const child = spawn(process.execPath, args, { stdio: ['pipe', 'ignore', 'inherit'] });
  const [[status]] = await Promise.all([once(child, 'exit'), pipeline(csv(rows), child.stdin)]);
  if (status !== 0) throw new Error('The import failed.');
}
