/** Times one path by several routes. The routes take short turns, so that noise on the machine hits them alike. */
import type { Pool } from 'undici';
import { percentile } from '../measure.ts';
import type { Service } from './processes.ts';

export const PARALLEL = 16;
const TURN_MS = 80;
const ROUNDS = 15;

export interface Route {
  readonly service: Service;
  readonly pool: Pool;
  readonly headers: Record<string, string>;
}

export interface Timing {
  /** The median for one request at a time. */
  readonly ms: number;
  /** With `PARALLEL` requests at a time: the rate, and the CPU time of the route's own process for each. */
  readonly perSecond: number;
  readonly cpuMs: number;
}

/** Gives the size of the answer. `onChunk` may wait, to play a slow reader. */
export async function download(
  { pool, headers }: Route,
  path: string,
  onChunk?: (received: number) => Promise<void>,
): Promise<number> {
  const { statusCode, body } = await pool.request({ method: 'GET', path, headers });
  if (statusCode !== 200) throw new Error(`${path} gave ${statusCode}.`);
  let received = 0;
  for await (const chunk of body as AsyncIterable<Buffer>) {
    received += chunk.length;
    if (onChunk) await onChunk(received);
  }
  return received;
}

async function repeat(route: Route, path: string, forMs: number): Promise<number[]> {
  const spans: number[] = [];
  const endMs = performance.now() + forMs;
  do {
    const startMs = performance.now();
    await download(route, path);
    spans.push(performance.now() - startMs);
  } while (performance.now() < endMs);
  return spans;
}

function inParallel<T>(work: () => Promise<T>): Promise<T[]> {
  return Promise.all(Array.from({ length: PARALLEL }, work));
}

export async function times(count: number, work: () => Promise<unknown>): Promise<void> {
  let left = count;
  await inParallel(async () => {
    while (left-- > 0) await work();
  });
}

async function takeTurn(route: Route, path: string): Promise<Timing> {
  const ms = percentile(await repeat(route, path, TURN_MS), 0.5);
  const before = await route.service.usage();
  const startMs = performance.now();
  const count = (await inParallel(() => repeat(route, path, TURN_MS))).flat().length;
  const perSecond = (1000 * count) / (performance.now() - startMs);
  return { ms, perSecond, cpuMs: ((await route.service.usage()).cpuMs - before.cpuMs) / count };
}

export async function compare(routes: readonly Route[], path: string): Promise<Timing[]> {
  const turns = routes.map((): Timing[] => []);
  for (const route of routes) await inParallel(() => repeat(route, path, 3 * TURN_MS));
  for (let round = 0; round < ROUNDS; round++) {
    for (const [i, route] of routes.entries()) turns[i]!.push(await takeTurn(route, path));
  }
  return turns.map((timings) => {
    const median = (name: keyof Timing): number =>
      percentile(
        timings.map((timing) => timing[name]),
        0.5,
      );
    return { ms: median('ms'), perSecond: median('perSecond'), cpuMs: median('cpuMs') };
  });
}
