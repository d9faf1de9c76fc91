/**
 * Timing that holds up on a noisy machine. Operations take turns with a pairing, a short batch at a time, so
 * that whatever slows one slows all; each gets the lower quartile of its batches, since noise only adds time. It runs in Node and in browsers.
 */
import * as mcl from 'mcl-wasm';
import { G, H } from '../../wasm-crypto/curve.ts';

export interface Operation {
  /** Runs once before each `run`, untimed, and its result is passed on. */
  readonly prepare?: () => unknown;
  readonly run: (prepared: never) => unknown;
  /** The size of what the operation sends or checks. */
  readonly bytes?: number;
}

export interface Result {
  readonly ms: number;
  readonly bytes?: number;
  /** Further figures, such as `perSecond` or `p99Ms`. */
  readonly [figure: string]: number | undefined;
}

export type Results = Record<string, Result>;

const BATCH_MS = 25;
const ROUNDS = 11;
const QUARTILE = 0.25;
const PAIRING: Operation = { run: () => mcl.pairing(G, H) };

export function percentile(values: readonly number[], fraction: number): number {
  const sorted = values.toSorted((a, b) => a - b);
  return sorted[Math.min(sorted.length - 1, Math.floor(fraction * sorted.length))] ?? NaN;
}

/** CPU time of this process, all its threads included. */
export function cpuMs(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

/** Needs `initCrypto` to have resolved. */
export class Meter {
  readonly #now: () => number;
  readonly #pairings: number[] = [];

  constructor(now: () => number) {
    this.#now = now;
  }

  /** One mcl-wasm pairing, over everything that this meter has measured. */
  get pairingMs(): number {
    return percentile(this.#pairings, QUARTILE);
  }

  /** `run` may be asynchronous. With no operations this only takes more samples of the pairing. */
  async measure(operations: Record<string, Operation>, rounds: number = ROUNDS): Promise<Results> {
    const lanes = [];
    for (const [name, operation] of [['', PAIRING] as const, ...Object.entries(operations)]) {
      const samples: number[] = operation === PAIRING ? this.#pairings : [];
      lanes.push({ name, operation, samples, size: await this.#warmUp(operation) });
    }
    for (let round = 0; round < rounds; round++) {
      for (const { operation, samples, size } of lanes) samples.push(await this.#batch(operation, size));
    }
    return Object.fromEntries(
      lanes
        .slice(1)
        .map(({ name, operation, samples }) => [
          name,
          { ms: percentile(samples, QUARTILE), bytes: operation.bytes ?? 0 },
        ]),
    );
  }

  /** Gives the compiler time to optimise, and returns how many runs fill a batch. */
  async #warmUp(operation: Operation): Promise<number> {
    for (let size = 1; ; size *= 2) {
      const ms = await this.#batch(operation, size);
      if (ms * size >= 2 * BATCH_MS) return Math.ceil(BATCH_MS / ms);
    }
  }

  async #batch({ prepare, run }: Operation, size: number): Promise<number> {
    const inputs = [];
    for (let i = 0; i < size; i++) inputs.push(await prepare?.());
    const start = this.#now();
    for (const input of inputs) await run(input as never);
    return (this.#now() - start) / size;
  }
}
