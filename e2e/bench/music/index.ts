/**
 * The paper's music experiment: how many songs fail, and what a listener costs.
 *
 *     --modes reups,batched,logins   how sessions go on; `batched:5000` gives a mode its own number of listeners
 *     --listeners N                  listeners in each mode (2500)
 *     --arrivals N                   new listeners in each epoch (150)
 *     --seconds N                    how long they all play on after that (120)
 *     --agents N                     how many of them are whole agents (20)
 */
import { parseArgs } from 'node:util';
import type { Benchmark } from '../bench.ts';
import type { Results } from '../measure.ts';
import type { Renewal } from './schedule.ts';
import { withStation } from './station.ts';
import { runTrial, type Trial } from './trial.ts';

const MODES = new Map<string, Renewal>([
  ['reups', 1],
  ['batched', 4],
  ['logins', 'logins'],
]);
const MOST_LISTENERS = 20_000;

const ROWS = {
  Listeners: 'listeners',
  'Listeners before any song failed': 'heldListeners',
  'Songs begun': 'songs',
  'Songs finished': 'finished',
  'Songs failed': 'failed',
  'Failed, % of those begun': 'failedPercent',
  'Time to start a song, p99 ms': 'startP99Ms',
  'Server, % of a core': 'serverCpuPercent',
  'Gateway, % of a core': 'gatewayCpuPercent',
  'Generator and site, % of a core': 'generatorCpuPercent',
  'CPU ms a listener-minute': 'ms',
  'Live bytes a stream': 'bytes',
  'RSS a stream': 'rssPerStream',
};

function wholeOption(name: string, text: string, least: number, most: number): number {
  if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
  throw new Error(`--${name} takes a whole number from ${least} to ${most}.`);
}

function trialsIn(args: string[]): (Trial & { readonly mode: string })[] {
  const option = (usual: string): { type: 'string'; default: string } => ({ type: 'string', default: usual });
  const options = {
    modes: option('reups'),
    listeners: option('2500'),
    arrivals: option('150'),
    seconds: option('120'),
    agents: option('20'),
  };
  const { values } = parseArgs({ args, options });
  return values.modes.split(',').map((text) => {
    const [mode = '', listeners = values.listeners] = text.split(':');
    const renewal = MODES.get(mode);
    if (renewal === undefined) throw new Error(`--modes takes some of ${[...MODES.keys()].join(',')}.`);
    return {
      mode,
      renewal,
      listeners: wholeOption('listeners', listeners, 1, MOST_LISTENERS),
      arrivals: wholeOption('arrivals', values.arrivals, 100, MOST_LISTENERS),
      seconds: wholeOption('seconds', values.seconds, 1, 1200),
      agents: wholeOption('agents', values.agents, 0, MOST_LISTENERS),
    };
  });
}

export const run: Benchmark = async (bench) => {
  const results: Results = {};
  const lines = [];
  for (const trial of trialsIn(bench.args)) {
    const name = `${trial.mode}-${trial.listeners}`;
    bench.progress(`${trial.listeners} listeners, ${trial.mode}`);
    const { result, arrival } = await withStation((station) => runTrial(station, trial, bench));
    results[`music-${name}`] = result;
    const points = arrival.map(({ listeners, server, gateway }) => [listeners, server + gateway] as const);
    lines.push({ label: trial.mode, points });
  }
  bench.table([
    ['', ...Object.keys(results)],
    ...Object.entries(ROWS).map(([label, field]) => [
      label,
      ...Object.values(results).map((result) => result[field]!),
    ]),
  ]);
  bench.plot('bench-music', {
    title: 'CPU of server and gateway together, as listeners arrive',
    x: { label: 'Listeners' },
    y: { label: 'Percent of one core' },
    lines,
  });
  return results;
};
