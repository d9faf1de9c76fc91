/**
 * Timing that holds up on a noisy machine. Operations take turns with a pairing, a short batch at a time, so
 * that whatever slows one slows all. Each batch is priced by the pairings on either side of it, and the median
 * counts. It runs in Node and in browsers.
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
  #reference: { ms: number; size: number } | undefined;

  constructor(now: () => number) {
    this.#now = now;
  }

  /** One mcl-wasm pairing, when this meter first measured. Every result is stated at that speed. */
  get pairingMs(): number {
    return this.#reference?.ms ?? NaN;
  }

  /** `run` may be asynchronous. With no operations this only fixes `pairingMs`. */
  async measure(operations: Record<string, Operation>, rounds: number = ROUNDS): Promise<Results> {
    if (this.#reference === undefined) {
      const size = await this.#warmUp(PAIRING);
      this.#reference = { size, ms: await this.#pairingNow(size, ROUNDS) };
    }
    const lanes = [];
    for (const [name, operation] of Object.entries(operations)) {
      lanes.push({ name, operation, samples: [] as number[], size: await this.#warmUp(operation) });
    }
    let before = await this.#pairingNow();
    for (let round = 0; round < rounds; round++) {
      for (const { operation, samples, size } of lanes) {
        const [ms, after] = [await this.#batch(operation, size), await this.#pairingNow()];
        samples.push(this.#atReferenceSpeed(ms, before, after));
        before = after;
      }
    }
    return Object.fromEntries(
      lanes.map(({ name, operation, samples }) => [
        name,
        { ms: percentile(samples, 0.5), bytes: operation.bytes ?? 0 },
      ]),
    );
  }

  /** For work that times itself, as in another process: restates its `ms` as `measure` would. */
  async beside(work: () => Promise<Result>): Promise<Result> {
    const before = await this.#pairingNow(undefined, 5);
    const result = await work();
    return { ...result, ms: this.#atReferenceSpeed(result.ms, before, await this.#pairingNow(undefined, 5)) };
  }

  #atReferenceSpeed(ms: number, pairingBefore: number, pairingAfter: number): number {
    return (2 * ms * this.pairingMs) / (pairingBefore + pairingAfter);
  }

  async #pairingNow(size = Math.ceil(this.#reference!.size / 2), batches = 1): Promise<number> {
    const samples: number[] = [];
    while (samples.length < batches) samples.push(await this.#batch(PAIRING, size));
    return percentile(samples, 0.5);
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
