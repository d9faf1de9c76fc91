/** Runs in a thread: takes out one subscription, and makes the real proofs for a song on each of its seats. */
import { randomBytes } from 'node:crypto';
import { fromBase64url, toBase64url } from '../../../protocol/base64url.ts';
import { PATHS } from '../../../protocol/http.ts';
import * as scheme from '../../../wasm-crypto/index.ts';
import { Line } from './line.ts';
import type { Step } from './schedule.ts';

export interface Order {
  readonly server: string;
  readonly code: string;
  readonly firstEpoch: number;
  readonly songs: readonly (readonly Step[])[];
}

export interface Script {
  readonly secret: string;
  readonly steps: readonly (Step & { readonly message: string })[];
}

async function subscribe({ server, code, firstEpoch }: Order): Promise<scheme.Credential> {
  const line = new Line(server);
  try {
    const { keys } = await line.call<{ keys: string[] }>(PATHS.descriptor);
    const key = keys
      .map((text) => scheme.decodePublicKey(fromBase64url(text)))
      .find(({ lastEpoch }) => firstEpoch <= lastEpoch)!;
    const { request, pending } = scheme.startRegistration(key, randomBytes(32));
    const body = { message: toBase64url(request) };
    const { signature } = await line.call<{ signature: string }>(PATHS.register, body, `Bearer ${code}`);
    return scheme.finishRegistration(pending, fromBase64url(signature));
  } finally {
    line.close();
  }
}

export default async function prove(order: Order): Promise<Script[]> {
  await scheme.initCrypto();
  const credential = await subscribe(order);
  return order.songs.map((steps, seat) => {
    const { secret, binding } = scheme.newSession();
    const proved = steps.map((step) => {
      const create = step.call === 'login' ? scheme.createLogin : scheme.createReup;
      const claim = { binding, seat, epoch: order.firstEpoch + step.epoch, count: step.count };
      return { ...step, message: toBase64url(create(credential, claim)) };
    });
    return { secret: toBase64url(secret), steps: proved };
  });
}
