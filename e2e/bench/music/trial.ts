/** One run: listeners arrive at a steady rate, and then all play on. Failures count from the first moment. */
import { setTimeout as sleep } from 'node:timers/promises';
import { figure, type Bench } from '../bench.ts';
import { cpuMs, percentile, type Result } from '../measure.ts';
import { wholeAgents } from './agents.ts';
import { EPOCH_MS, EPOCH_SECONDS, playsBetween, type Renewal } from './schedule.ts';
import { scriptedSongs } from './scripted.ts';
import type { Station } from './station.ts';
import { Tally } from './tally.ts';

export interface Trial {
  readonly listeners: number;
  /** New listeners in each epoch. */
  readonly arrivals: number;
  readonly agents: number;
  /** After the last has arrived. */
  readonly seconds: number;
  readonly renewal: Renewal;
}

/** One epoch: the listeners half-way through it, and CPU time in percent of a core. */
export type Sample = Readonly<Record<'listeners' | 'server' | 'gateway' | 'generator', number>>;

async function cpuOf(station: Station): Promise<Omit<Sample, 'listeners'>> {
  const { server, gateway, site } = await station.usage(false);
  return { server: server.cpuMs, gateway: gateway.cpuMs, generator: cpuMs() + site.cpuMs };
}

export async function runTrial(
  station: Station,
  { listeners, arrivals, agents, seconds, renewal }: Trial,
  bench: Bench,
): Promise<{ result: Result; arrival: Sample[] }> {
  const arrivalEpochs = Math.ceil(listeners / arrivals);
  const epochs = arrivalEpochs + Math.ceil(seconds / EPOCH_SECONDS);
  const endMs = epochs * EPOCH_MS;
  const arrivedBy = (ms: number): number => Math.min(listeners, Math.floor((arrivals * ms) / EPOCH_MS));
  const playlists = Array.from({ length: listeners }, (_, i) =>
    playsBetween(((i + Math.random()) * EPOCH_MS) / arrivals, endMs),
  );
  // An agent always re-ups. The first to arrive are there for the whole run.
  const ofAgents = playlists.splice(0, renewal === 'logins' ? 0 : agents);
  const whole = await wholeAgents(station, ofAgents, Number(renewal));
  const { startMs, songs, proved } = scriptedSongs(station, playlists.flat(), { renewal, endMs }, bench);
  await Promise.race([proved, sleep(startMs - 1000 - Date.now())]);
  const idle = await station.usage(true);

  const tally = new Tally([...whole.songs, ...songs], startMs);
  const samples: Sample[] = [];
  await sleep(startMs - Date.now());
  for (let epoch = 1, before = await cpuOf(station); epoch <= epochs; epoch++) {
    await sleep(startMs + epoch * EPOCH_MS - Date.now());
    const after = await cpuOf(station);
    const [server = 0, gateway = 0, generator = 0] = (['server', 'gateway', 'generator'] as const).map(
      (part) => (100 * (after[part] - before[part])) / EPOCH_MS,
    );
    samples.push({ listeners: arrivedBy((epoch - 0.5) * EPOCH_MS), server, gateway, generator });
    bench.progress(
      `${epoch * EPOCH_SECONDS} s: ${tally.streaming} streaming, ${tally.finished} finished, ${tally.failed} failed${tally.why}. ` +
        `CPU %: server ${figure(server)}, gateway ${figure(gateway)}, generator ${figure(generator)}`,
    );
    before = after;
  }
  const streams = Math.max(1, tally.streaming);
  tally.judge();
  const loaded = await station.usage(true);
  await Promise.all([tally.stop(), proved]);
  await Promise.all(whole.agents.map((agent) => agent.close()));
  if (tally.failed > 0) bench.progress(`In all, ${tally.failed} failed${tally.why}.`);

  const steady = samples.slice(arrivalEpochs);
  const mean = (part: keyof Sample): number =>
    steady.reduce((sum, one) => sum + one[part], 0) / steady.length;
  const begun = whole.songs.length + songs.length;
  const result = {
    // The services' CPU time for a minute of one listener, and the gateway's live memory for one stream.
    ms: ((mean('server') + mean('gateway')) * 600) / listeners,
    bytes: Math.round((loaded.gateway.live - idle.gateway.live) / streams),
    rssPerStream: Math.round((loaded.gateway.rss - idle.gateway.rss) / streams),
    listeners,
    heldListeners: arrivedBy(tally.firstFailureMs),
    wholeAgents: whole.agents.length,
    songs: begun,
    finished: tally.finished,
    failed: tally.failed,
    failedPercent: (100 * tally.failed) / begun,
    startP99Ms: percentile(tally.startTimes, 0.99),
    serverCpuPercent: mean('server'),
    gatewayCpuPercent: mean('gateway'),
    generatorCpuPercent: mean('generator'),
  };
  return { result, arrival: samples.slice(0, arrivalEpochs + 1) };
}
