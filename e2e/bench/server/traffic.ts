/** Real logins and re-ups, each on a seat of its own, made ahead so that making them takes no core from the server. */
import { randomBytes } from 'node:crypto';
import { Pool } from 'undici';
import { withService } from '../../../cli/deployment/open.ts';
import { fromBase64url, toBase64url } from '../../../protocol/base64url.ts';
import { parseDescriptor } from '../../../protocol/descriptor.ts';
import { epochAt } from '../../../protocol/epochs.ts';
import { PATHS, RegisterAnswer } from '../../../protocol/http.ts';
import { Subscriptions } from '../../../server/subscriptions/subscriptions.ts';
import * as crypto from '../../../wasm-crypto/index.ts';
import { percentile, type Result } from '../measure.ts';
import { SEATS, type Deployment } from './deployment.ts';

export interface Call {
  readonly path: string;
  readonly body: string;
}

const callOf = (path: string, message: Uint8Array): Call => ({
  path,
  body: JSON.stringify({ message: toBase64url(message) }),
});
const JSON_TYPE = { 'content-type': 'application/json' };

export async function currentKey({ origins }: Deployment): Promise<crypto.PublicKey> {
  const { keys } = parseDescriptor(await (await fetch(origins[0] + PATHS.descriptor)).json());
  return crypto.decodePublicKey(fromBase64url(keys[0]!));
}

async function subscribe({ folder, origins }: Deployment, key: crypto.PublicKey): Promise<crypto.Credential> {
  const { code } = await withService(folder, (base) => new Subscriptions(base).create());
  const { request, pending } = crypto.startRegistration(key, randomBytes(32));
  const { path, body } = callOf(PATHS.register, request);
  const answer = await fetch(origins[0] + path, {
    method: 'POST',
    headers: { ...JSON_TYPE, authorization: `Bearer ${code}` },
    body,
  });
  return crypto.finishRegistration(
    pending,
    fromBase64url(RegisterAnswer.parse(await answer.json()).signature),
  );
}

/** A login, and then a chain of re-ups, each of which needs the one before. */
export type Session = (step: number) => Call;

export async function newSessions(deployment: Deployment, count: number): Promise<Session[]> {
  const key = await currentKey(deployment);
  // The next epoch stays open even if midnight passes.
  const epoch = epochAt(Date.now(), key.epochSeconds) + 1;
  const credentials: crypto.Credential[] = [];
  while (credentials.length * SEATS < count) credentials.push(await subscribe(deployment, key));
  return Array.from({ length: count }, (_, i) => {
    const credential = credentials[Math.floor(i / SEATS)]!;
    const claim = { binding: randomBytes(32), seat: i % SEATS, epoch, count: 1 };
    return (step) =>
      step === 0
        ? callOf(PATHS.login, crypto.createLogin(credential, claim))
        : callOf(PATHS.reup, crypto.createReup(credential, { ...claim, epoch: epoch + step - 1 }));
  });
}

/** Sends the calls with `inFlight` under way at a time, spread over the servers. Throws unless all succeed. */
export async function send(
  deployment: Deployment,
  calls: readonly Call[],
  inFlight: number,
): Promise<Result> {
  const pools = deployment.origins.map((origin) => new Pool(origin));
  const redisCpuMs = async (): Promise<number> =>
    1000 * ((await deployment.redis('used_cpu_user')) + (await deployment.redis('used_cpu_sys')));
  const latencies: number[] = [];
  const queue = calls.values();
  const lane = async (pool: Pool): Promise<void> => {
    for (const call of queue) {
      const sentAt = performance.now();
      const { statusCode, body } = await pool.request({ ...call, method: 'POST', headers: JSON_TYPE });
      const text = await body.text();
      if (statusCode !== 200) throw new Error(`${call.path} answered ${text}`);
      latencies.push(performance.now() - sentAt);
    }
  };
  try {
    const before = { redis: await redisCpuMs(), cpu: await deployment.cpuMs(), time: performance.now() };
    await Promise.all(Array.from({ length: inFlight }, (_, i) => lane(pools[i % pools.length]!)));
    const seconds = (performance.now() - before.time) / 1000;
    return {
      ms: ((await deployment.cpuMs()) - before.cpu) / calls.length,
      bytes: Math.round(calls.reduce((sum, { body }) => sum + body.length, 0) / calls.length),
      redisMs: ((await redisCpuMs()) - before.redis) / calls.length,
      perSecond: calls.length / seconds,
      p50Ms: percentile(latencies, 0.5),
      p99Ms: percentile(latencies, 0.99),
    };
  } finally {
    await Promise.all(pools.map((pool) => pool.destroy()));
  }
}
