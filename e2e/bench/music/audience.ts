/** Gets every listener ready, and fixes when the run starts. */
import { nodeChannels } from '../../../cli/agent/connections.ts';
import { Identity } from '../../../cli/agent/identity.ts';
import { findRoute } from '../../../cli/agent/routes.ts';
import { createAgent, type Agent, type AgentStorage } from '../../../extension/agent/index.ts';
import type { Credential } from '../../../wasm-crypto/index.ts';
import { listenTo, type Run } from './listening.ts';
import { EPOCH_MS, playsUntil, type Play } from './schedule.ts';
import { newCredential, perform, prove, stepsFor, type Renewal } from './scripted.ts';
import { SEATS, type Station } from './station.ts';

export interface Song {
  readonly startMs: number;
  play(run: Run): Promise<void>;
}

function inMemory(values = new Map<string, string | undefined>()): AgentStorage {
  return {
    get: (key) => Promise.resolve(values.get(key)),
    keys: () => Promise.resolve([...values.keys()]),
    update: async (key, change) => void values.set(key, change(values.get(key))),
  };
}

async function playWith(agent: Agent, station: Station, { bytes }: Play, { signal }: Run): Promise<void> {
  const identity = new Identity({ agent, socks: undefined, say: () => {} }, station.server);
  try {
    await listenTo(
      await identity.request(await findRoute(agent, new URL(station.songUrl(bytes))), { signal }),
    );
  } finally {
    await identity.end();
  }
}

/** Listeners that are the command line's own agent, which makes its proofs as it goes. */
export async function wholeAgents(
  station: Station,
  count: number,
  reupEpochs: number,
  endMs: number,
): Promise<{ agents: Agent[]; songs: Song[] }> {
  const agents = Array.from({ length: count }, () =>
    createAgent({ storage: inMemory(), channels: nodeChannels(), reupEpochs }),
  );
  for (const agent of agents) await agent.subscribe(station.server, await station.newCode());
  const songs = agents.flatMap((agent) =>
    playsUntil(endMs).map((play) => ({
      startMs: play.startMs,
      play: (run: Run) => playWith(agent, station, play, run),
    })),
  );
  return { agents, songs };
}

/** Proofs name their epochs, so the start is set by how long making them is going to take. */
export async function scriptedListeners(
  station: Station,
  { count, renewal, endMs }: { count: number; renewal: Renewal; endMs: number },
  progress: (message: string) => void,
): Promise<{ startMs: number; songs: Song[] }> {
  const plays = Array.from({ length: count }, () => playsUntil(endMs)).flat();
  const steps = plays.map((play) => stepsFor(play, renewal, endMs));
  const credentials: Credential[] = [];
  while (credentials.length * SEATS < plays.length) credentials.push(await newCredential(station));
  // Each song has a seat of its own.
  const proveSong = (n: number, firstEpoch: number): ReturnType<typeof prove> =>
    prove(plays[n]!, steps[n]!, credentials[Math.floor(n / SEATS)]!, n % SEATS, firstEpoch);

  const sample = Math.min(plays.length, 100);
  const began = performance.now();
  for (let n = 0; n < sample; n++) proveSong(n, credentials[0]!.key.firstEpoch);
  const expectedMs = ((performance.now() - began) * plays.length) / Math.max(1, sample);
  let firstEpoch = Math.ceil((Date.now() + 1.5 * expectedMs + 1000) / EPOCH_MS);

  for (;;) {
    progress(
      `Making ${steps.flat().length} proofs. The run starts in ${Math.round((firstEpoch * EPOCH_MS - Date.now()) / 1000)} s.`,
    );
    const from = Date.now();
    const scripts = plays.map((_, n) => proveSong(n, firstEpoch));
    const songs = scripts.map((script) => ({
      startMs: script.play.startMs,
      play: (run: Run) => perform(station, script, run),
    }));
    if (Date.now() < firstEpoch * EPOCH_MS) return { startMs: firstEpoch * EPOCH_MS, songs };
    firstEpoch = Math.ceil((Date.now() + 2 * (Date.now() - from)) / EPOCH_MS);
  }
}
