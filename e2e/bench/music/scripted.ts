/**
 * Listeners that make an agent's calls, on connections of their own, with real proofs that were made ahead of time.
 * Thousands of whole agents would take the cores from the services that they are meant to load.
 */
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { request, type Dispatcher } from 'undici';
import { openPool } from '../../../cli/agent/connections.ts';
import { fromBase64url, toBase64url } from '../../../protocol/base64url.ts';
import { AUTH_SCHEME, PATHS } from '../../../protocol/http.ts';
import * as scheme from '../../../wasm-crypto/index.ts';
import { listenTo, type Run } from './listening.ts';
import { EPOCH_MS, streamEndMs, type Play } from './schedule.ts';
import type { Station } from './station.ts';

const TRIES = 4;

/** How a session goes on: by re-ups for so many epochs, or by a login for each. */
export type Renewal = number | 'logins';

/** Epochs and times are from the start of the run. */
export interface Step {
  readonly atMs: number;
  readonly call: 'login' | 'reup';
  readonly epoch: number;
  readonly count: number;
}

export function stepsFor(play: Play, renewal: Renewal, endMs: number): Step[] {
  const epoch = Math.floor(play.startMs / EPOCH_MS);
  const count = play.startMs % EPOCH_MS < 0.8 * EPOCH_MS ? 1 : 2;
  const steps: Step[] = [{ atMs: play.startMs, call: 'login', epoch, count }];
  for (let held = epoch + count - 1; ; held += steps.at(-1)!.count) {
    const earliest = Math.max(held * EPOCH_MS, play.startMs);
    const atMs = earliest + Math.random() * ((held + 0.8) * EPOCH_MS - earliest);
    if (atMs >= Math.min(streamEndMs(play), endMs)) return steps;
    steps.push(
      renewal === 'logins'
        ? { atMs, call: 'login', epoch: held + 1, count: 1 }
        : { atMs, call: 'reup', epoch: held, count: renewal },
    );
  }
}

export interface Script {
  readonly play: Play;
  readonly secret: string;
  readonly steps: readonly (Step & { readonly message: string })[];
}

export function prove(
  play: Play,
  steps: Step[],
  credential: scheme.Credential,
  seat: number,
  firstEpoch: number,
): Script {
  const { secret, binding } = scheme.newSession();
  const proved = steps.map((step) => {
    const create = step.call === 'login' ? scheme.createLogin : scheme.createReup;
    return {
      ...step,
      message: toBase64url(
        create(credential, { binding, seat, epoch: firstEpoch + step.epoch, count: step.count }),
      ),
    };
  });
  return { play, secret: toBase64url(secret), steps: proved };
}

async function call<T>(
  dispatcher: Dispatcher,
  url: string,
  json?: object,
  authorization?: string,
): Promise<T> {
  const headers = { 'content-type': json && 'application/json', authorization };
  for (let tries = 1; ; tries++) {
    const { statusCode, body } = await request(url, {
      dispatcher,
      method: json ? 'POST' : 'GET',
      headers,
      body: JSON.stringify(json),
    });
    const answer = (await body.json()) as T & { error?: string };
    if (statusCode === 200) return answer;
    if (statusCode !== 503 || tries === TRIES) throw new Error(answer.error);
    await sleep(250 * 2 ** tries * Math.random());
  }
}

export async function newCredential(station: Station): Promise<scheme.Credential> {
  const pool = openPool(undefined);
  const { keys, now } = await call<{ keys: string[]; now: number }>(pool, station.server + PATHS.descriptor);
  const key = keys
    .map((text) => scheme.decodePublicKey(fromBase64url(text)))
    .find(({ lastEpoch }) => now < (lastEpoch + 1) * EPOCH_MS)!;
  const { request: bytes, pending } = scheme.startRegistration(key, randomBytes(32));
  const bearer = `Bearer ${await station.newCode()}`;
  const { signature } = await call<{ signature: string }>(
    pool,
    station.server + PATHS.register,
    { message: toBase64url(bytes) },
    bearer,
  );
  await pool.destroy();
  return scheme.finishRegistration(pending, fromBase64url(signature));
}

export async function perform(
  { server, gateway, ...station }: Station,
  { play, secret, steps }: Script,
  run: Run,
): Promise<void> {
  const dispatcher = openPool(undefined);
  const authorization = `${AUTH_SCHEME} ${secret}`;
  const over = new AbortController();
  const take = async ({ atMs, call: name, message }: Script['steps'][number]): Promise<void> => {
    await sleep(run.startMs + atMs - Date.now(), undefined, { signal: over.signal });
    const { ticket } = await call<{ ticket: string }>(dispatcher, server + PATHS[name], { message });
    await call(dispatcher, gateway + PATHS.session, { ticket });
  };
  try {
    await call(dispatcher, server + PATHS.descriptor);
    await call(dispatcher, server + PATHS.time);
    await take(steps[0]!);
    // A renewal that fails shows as a stream that is cut.
    void (async () => {
      for (const step of steps.slice(1)) await take(step);
    })().catch(() => undefined);
    await listenTo(
      await request(station.songUrl(play.bytes), {
        dispatcher,
        headers: { authorization },
        signal: run.signal,
      }),
    );
    await request(gateway + PATHS.session, {
      dispatcher,
      method: 'DELETE',
      headers: { authorization },
    }).catch(() => undefined);
  } finally {
    over.abort();
    await dispatcher.destroy();
  }
}
