/** Proofs alone: the server's pool of threads, with no HTTP, store or ticket. */
import { randomBytes } from 'node:crypto';
import { PROOFS, WorkerPool } from '../../../server/workers/pool.ts';
import * as crypto from '../../../wasm-crypto/index.ts';
import { cpuMs, percentile, type Meter, type Result, type Results } from '../measure.ts';

const BATCH = 80;
const ROUNDS = 7;

/** One thread and two take turns, so that whatever else slows the machine slows both. */
export async function proofsAlone(meter: Meter): Promise<Results> {
  const { publicKey, secretKey } = crypto.generateKey({
    kind: crypto.KEY_KIND.subscription,
    epochSeconds: 15,
    seats: 1,
    firstEpoch: 0,
    lastEpoch: BATCH,
  });
  const { request, pending } = crypto.startRegistration(crypto.decodePublicKey(publicKey), randomBytes(32));
  const credential = crypto.finishRegistration(
    pending,
    crypto.issueCredential(crypto.decodeSecretKey(secretKey), request),
  );
  const messages = Array.from({ length: BATCH }, (_, epoch) =>
    crypto.createLogin(credential, { binding: randomBytes(32), seat: 0, epoch, count: 1 }),
  );

  async function round(pool: WorkerPool): Promise<Result> {
    const before = { cpu: cpuMs(), time: performance.now() };
    await Promise.all(
      messages.map((message) =>
        pool.run('login', PROOFS, 'verifyLogin', { keyId: 'key', key: secretKey, message }),
      ),
    );
    return {
      ms: (cpuMs() - before.cpu) / BATCH,
      perSecond: (BATCH * 1000) / (performance.now() - before.time),
    };
  }

  const lanes = [1, 2].map((workers) => ({
    pool: new WorkerPool({ workers, queuePerWorker: BATCH }, console.error),
    rounds: [] as Result[],
  }));
  try {
    for (const { pool } of lanes) await pool.started();
    for (let i = 0; i < ROUNDS; i++)
      for (const { pool, rounds } of lanes) rounds.push(await meter.beside(() => round(pool)));
  } finally {
    await Promise.all(lanes.map(({ pool }) => pool.close()));
  }
  const median = (rounds: Result[], figure: string): number =>
    percentile(
      rounds.map((result) => result[figure]!),
      0.5,
    );
  return Object.fromEntries(
    lanes.map(({ pool, rounds }) => [
      `login-proofs-${pool.size}-workers`,
      { ms: median(rounds, 'ms'), bytes: messages[0]!.length, perSecond: median(rounds, 'perSecond') },
    ]),
  );
}
