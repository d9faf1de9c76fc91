/**
 * Listeners that make an agent's calls, on connections of their own, with real proofs that were made ahead of time.
 * Thousands of whole agents would take the cores from the services that they are meant to load.
 */
import { availableParallelism } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { Piscina } from 'piscina';
import { AUTH_SCHEME, PATHS } from '../../../protocol/http.ts';
import type { Bench } from '../bench.ts';
import { Line } from './line.ts';
import type { Player } from './player.ts';
import type { Order, Script } from './proving.ts';
import { EPOCH_MS, stepsFor, type Play, type Renewal, type Step } from './schedule.ts';
import { SEATS, type Station } from './station.ts';
import type { Run, Song } from './tally.ts';

async function perform(
  station: Station,
  { bytes }: Play,
  { secret, steps }: Script,
  player: Player,
  { startMs, signal }: Run,
): Promise<void> {
  const song = new URL(station.songUrl(bytes));
  const [server, gateway, stream] = [
    new Line(station.server),
    new Line(station.gateway),
    new Line(song.origin),
  ];
  const authorization = `${AUTH_SCHEME} ${secret}`;
  const hangUp = (): void => [server, gateway, stream].forEach((line) => line.close());
  const take = async ({ call, message }: Script['steps'][number]): Promise<void> => {
    const { ticket } = await server.call<{ ticket: string }>(PATHS[call], { message });
    await gateway.call(PATHS.session, { ticket });
  };
  const renew = async (): Promise<void> => {
    for (const step of steps.slice(1).filter(({ isSecondTry }) => !isSecondTry)) {
      await sleep(startMs + step.atMs - Date.now(), undefined, { ref: false });
      await take(step);
    }
  };
  signal.addEventListener('abort', hangUp);
  try {
    await server.call(PATHS.descriptor);
    await server.call(PATHS.time);
    await take(steps[0]!).catch((error: Error) => {
      if (error.message !== 'wrong_epoch' || !steps[1]?.isSecondTry) throw error;
      return take(steps[1]);
    });
    // A renewal that fails shows as a stream that is cut.
    renew().catch(() => undefined);
    await stream.exchange(
      { method: 'GET', path: song.pathname, authorization },
      { start: (status) => player.start(status), receive: ({ length }) => player.receive(length) },
    );
    // A renewal may be under way on the other line.
    await stream
      .exchange({ method: 'DELETE', path: PATHS.session, authorization }, { start() {}, receive() {} })
      .catch(() => undefined);
  } finally {
    signal.removeEventListener('abort', hangUp);
    hangUp();
  }
}

/** Roughly what making its proof takes, with some to spare. */
const pairingsFor = ({ call, count }: Step): number => (call === 'login' ? 1 : 0.25) + 0.25 * count;

/**
 * Proofs name their epochs, so the start is set by how long making them is going to take. The earliest songs
 * come first: if the estimate is short, the last proofs are made while the first listeners arrive.
 */
export function scriptedSongs(
  station: Station,
  given: readonly Play[],
  { renewal, endMs }: { renewal: Renewal; endMs: number },
  { meter, progress }: Bench,
): { startMs: number; songs: Song[]; proved: Promise<unknown> } {
  const plays = given.toSorted((a, b) => a.startMs - b.startMs);
  const steps = plays.map((play) => stepsFor(play, renewal, endMs));
  const threads = availableParallelism();
  const pairings = steps.flat().reduce((sum, step) => sum + pairingsFor(step), 0);
  const firstEpoch = Math.ceil((Date.now() + 3000 + (pairings * meter.pairingMs) / threads) / EPOCH_MS);
  const startMs = firstEpoch * EPOCH_MS;
  progress(
    `Making ${steps.flat().length} proofs. The run starts in ${Math.round((startMs - Date.now()) / 1000)} s.`,
  );

  const filename = new URL('proving.js', import.meta.url).href;
  const pool = new Piscina<Order, Script[]>({ filename, minThreads: threads, maxThreads: threads });
  const orders = Array.from({ length: Math.ceil(plays.length / SEATS) }, async (_, n) => {
    const songs = steps.slice(n * SEATS, (n + 1) * SEATS);
    return pool.run({ server: station.server, code: await station.newCode(), firstEpoch, songs });
  });
  const songs = plays.map((play, n): Song => ({
    startMs: play.startMs,
    play: async (player, run) =>
      perform(station, play, (await orders[Math.floor(n / SEATS)]!)[n % SEATS]!, player, run),
  }));
  return { startMs, songs, proved: Promise.all(orders).finally(() => pool.destroy()) };
}
