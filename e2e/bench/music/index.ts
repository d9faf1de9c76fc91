/**
 * The paper's music experiment: how many songs fail, and what a listener costs.
 *
 *     npm run bench -- music [--listeners 500,2500] [--seconds 60] [--modes reups,batched,logins] [--agents 20]
 */
import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { figure, type Bench, type Benchmark } from '../bench.ts';
import { cpuMs, type Result, type Results } from '../measure.ts';
import { scriptedListeners, wholeAgents, type Song } from './audience.ts';
import type { Run } from './listening.ts';
import { RAMP_MS } from './schedule.ts';
import type { Renewal } from './scripted.ts';
import { withStation, type Station } from './station.ts';

const MODES = new Map<string, Renewal>([
  ['reups', 1],
  ['batched', 4],
  ['logins', 'logins'],
]);

interface Trial {
  readonly listeners: number;
  readonly agents: number;
  readonly seconds: number;
  readonly renewal: Renewal;
}

class Tally {
  streaming = 0;
  readonly failures = new Map<string, number>();

  /** A song that is still playing when the run ends has not failed. */
  async play(song: Song, run: Run): Promise<void> {
    await sleep(run.startMs + song.startMs - Date.now());
    this.streaming++;
    await song.play(run).catch(({ message }: Error) => {
      if (!run.signal.aborted) this.failures.set(message, (this.failures.get(message) ?? 0) + 1);
    });
    this.streaming--;
  }

  get failed(): number {
    return [...this.failures.values()].reduce((sum, count) => sum + count, 0);
  }
}

async function measure(
  station: Station,
  { listeners, seconds, renewal, ...trial }: Trial,
  { progress }: Bench,
): Promise<Result> {
  const endMs = RAMP_MS + seconds * 1000;
  // An agent always re-ups.
  const whole = await wholeAgents(
    station,
    renewal === 'logins' ? 0 : Math.min(trial.agents, listeners),
    Number(renewal),
    endMs,
  );
  const { startMs, songs: scripted } = await scriptedListeners(
    station,
    { count: listeners - whole.agents.length, renewal, endMs },
    progress,
  );
  const songs = [...whole.songs, ...scripted];
  const stop = new AbortController();
  setMaxListeners(0, stop.signal);
  const idle = await station.usage(true);

  const tally = new Tally();
  const playing = Promise.all(songs.map((song) => tally.play(song, { startMs, signal: stop.signal })));
  const ticker = setInterval(() => progress(`${tally.streaming} streaming, ${tally.failed} failed`), 15_000);
  await sleep(startMs + RAMP_MS - Date.now());
  const [before, ownBefore] = [await station.usage(false), cpuMs()];
  await sleep(startMs + endMs - Date.now());
  const [ownMs, streaming] = [cpuMs() - ownBefore, Math.max(1, tally.streaming)];
  const [after, { failed }] = [await station.usage(true), tally];
  stop.abort();
  clearInterval(ticker);
  await playing;
  await Promise.all(whole.agents.map((agent) => agent.close()));
  for (const [reason, count] of tally.failures) progress(`Failed: ${count} × ${reason}`);

  const [serverMs, gatewayMs] = [
    after.server.cpuMs - before.server.cpuMs,
    after.gateway.cpuMs - before.gateway.cpuMs,
  ];
  const percent = (ms: number): number => ms / seconds / 10;
  return {
    // The services' CPU time for a minute of one listener, and the gateway's live memory for one stream.
    ms: ((serverMs + gatewayMs) * 60) / seconds / listeners,
    bytes: Math.round((after.gateway.live - idle.gateway.live) / streaming),
    rssPerStream: Math.round((after.gateway.rss - idle.gateway.rss) / streaming),
    listeners,
    wholeAgents: whole.agents.length,
    songs: songs.length,
    failedPercent: (100 * failed) / songs.length,
    serverCpuPercent: percent(serverMs),
    gatewayCpuPercent: percent(gatewayMs),
    generatorCpuPercent: percent(ownMs),
  };
}

function wholeOption(name: string, text: string, least: number, most: number): number {
  if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
  throw new Error(`--${name} takes a whole number from ${least} to ${most}.`);
}

const COLUMNS = {
  Listeners: 'listeners',
  Songs: 'songs',
  'Failed %': 'failedPercent',
  'Server CPU %': 'serverCpuPercent',
  'Gateway CPU %': 'gatewayCpuPercent',
  'Generator CPU %': 'generatorCpuPercent',
  'CPU ms a listener-minute': 'ms',
  'Live bytes a stream': 'bytes',
  'RSS a stream': 'rssPerStream',
};

export const run: Benchmark = async (bench) => {
  const option = (usual: string): { type: 'string'; default: string } => ({ type: 'string', default: usual });
  const options = {
    listeners: option('2500'),
    seconds: option('60'),
    modes: option('reups,logins'),
    agents: option('20'),
  };
  const { values } = parseArgs({ args: bench.args, options });
  const sizes = values.listeners.split(',').map((text) => wholeOption('listeners', text, 1, 20_000));
  const [seconds, agents] = [
    wholeOption('seconds', values.seconds, 1, 1200),
    wholeOption('agents', values.agents, 0, 20_000),
  ];
  const modes = values.modes.split(',');
  if (!modes.every((mode) => MODES.has(mode)))
    throw new Error(`--modes takes some of ${[...MODES.keys()].join(',')}.`);

  const results: Results = {};
  for (const mode of modes) {
    for (const listeners of sizes) {
      bench.progress(`${listeners} listeners, ${mode}`);
      const trial = { listeners, agents, seconds, renewal: MODES.get(mode)! };
      results[`music-${mode}-${listeners}`] = await withStation((station) => measure(station, trial, bench));
    }
  }
  bench.table([
    ['100% is one core', ...Object.keys(COLUMNS)],
    ...Object.entries(results).map(([name, result]) => [
      name,
      ...Object.values(COLUMNS).map((field) => figure(result[field]!)),
    ]),
  ]);
  bench.plot('music', {
    title: "The server's CPU, in percent of one core",
    bars: Object.entries(results).map(([label, result]) => ({
      label,
      value: result.serverCpuPercent!,
      muted: label.includes('logins'),
    })),
  });
  return results;
};
