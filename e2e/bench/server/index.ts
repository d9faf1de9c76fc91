/**
 * The server over HTTP: throughput, latency, and the CPU time of its whole process for each call.
 *
 *     --only NAME,…    run these cases alone
 *     --calls N        calls in each measurement (200); the warm-up grows with it
 *     --import         add the case of a million imported subscriptions, which takes minutes
 */
import { parseArgs } from 'node:util';
import { figure, type Bench, type Benchmark } from '../bench.ts';
import type { Results } from '../measure.ts';
import { withDeployment, type Deployment, type Layout } from './deployment.ts';
import { fillTable, importSubscriptions } from './fill.ts';
import { proofsAlone } from './threads.ts';
import { newSessions, send, type Call, type Session } from './traffic.ts';

const IN_FLIGHT = 32;
const WARM_UP_SESSIONS = 50;

interface Case extends Layout {
  readonly entries?: number;
  readonly subscriptions?: number;
  /** Warms up six times as long, and also sends calls one at a time. The other cases still pay for some compiling. */
  readonly inDepth?: boolean;
}

const CASES: Record<string, Case> = {
  'embedded-1-worker': { store: 'embedded', servers: 1, workers: 1, inDepth: true },
  'embedded-2-workers': { store: 'embedded', servers: 1, workers: 2, entries: 10_000 },
  'embedded-1m-entries': { store: 'embedded', servers: 1, workers: 2, entries: 1_000_000 },
  'redis-1-server': { store: 'redis', servers: 1, workers: 1, entries: 10_000 },
  'redis-2-servers': { store: 'redis', servers: 2, workers: 1, entries: 10_000 },
  'redis-1m-entries': { store: 'redis', servers: 1, workers: 1, entries: 1_000_000 },
};
const IMPORTED: Record<string, Case> = {
  'embedded-1m-subscriptions': { store: 'embedded', servers: 1, workers: 2, subscriptions: 1_000_000 },
};

const step = (sessions: readonly Session[], n: number): Call[] => sessions.map((session) => session(n));

/** A repeated call succeeds again, so a few proofs are enough to let the compiler settle. */
async function warmUp(deployment: Deployment, calls: number): Promise<void> {
  const sessions = await newSessions(deployment, WARM_UP_SESSIONS);
  const [logins, reups] = [step(sessions, 0), step(sessions, 1)];
  for (let round = 0; round * WARM_UP_SESSIONS < calls; round++)
    await send(deployment, round % 5 === 0 ? logins : reups, IN_FLIGHT);
}

async function measure(
  deployment: Deployment,
  calls: number,
  inDepth: boolean,
  { meter }: Bench,
): Promise<Results> {
  const sessions = await newSessions(deployment, calls + Math.ceil(calls / 5));
  const [main, newcomers] = [sessions.slice(0, calls), sessions.slice(calls)];
  const phases: Record<string, readonly [Call[], number]> = {
    login: [step(main, 0), IN_FLIGHT],
    reup: [step(main, 1), IN_FLIGHT],
    mix: [main.map((session, i) => (i % 5 === 0 ? newcomers[i / 5]!(0) : session(2))), IN_FLIGHT],
  };
  if (inDepth) {
    const alone = await newSessions(deployment, calls);
    Object.assign(phases, { 'login-alone': [step(alone, 0), 1], 'reup-alone': [step(alone, 1), 1] });
  }
  await warmUp(deployment, calls * (inDepth ? 12 : 2));

  const results: Results = {};
  for (const [name, [phase, inFlight]] of Object.entries(phases)) {
    results[name] = await meter.beside(() => send(deployment, phase, inFlight));
  }
  return results;
}

function runCase(
  name: string,
  { entries, subscriptions, inDepth = false, ...layout }: Case,
  calls: number,
  bench: Bench,
): Promise<Results> {
  return withDeployment(layout, async (deployment) => {
    bench.progress(`${name} …`);
    const startedAt = performance.now();
    if (subscriptions) await importSubscriptions(deployment, subscriptions);
    if (subscriptions) bench.progress(`  imported in ${figure((performance.now() - startedAt) / 1000)} s`);
    const entryBytes = entries ? await fillTable(deployment, entries) : 0;
    if (entryBytes) bench.progress(`  an entry takes ${figure(entryBytes)} bytes of Redis`);
    const results = Object.entries(await measure(deployment, calls, inDepth, bench));
    return Object.fromEntries(results.map(([call, result]) => [`${call}-${name}`, result]));
  });
}

function report(results: Results, { table, plot, meter }: Bench): void {
  const cell = (value: number | undefined): string => (value ? figure(value) : '');
  const rows = Object.entries(results).map(([name, { ms, perSecond, p50Ms, p99Ms, redisMs }]) => [
    name,
    ...[ms, ms / meter.pairingMs, perSecond, p50Ms, p99Ms, redisMs].map(cell),
  ]);
  table([['', 'CPU ms', 'pairings', 'a second', 'p50 ms', 'p99 ms', 'Redis CPU ms'], ...rows]);
  const bars = Object.entries(results).filter(([name]) => /^(login|reup|mix)-(embedded|redis)/.test(name));
  plot('server-throughput', {
    title: 'Calls a second over HTTP',
    bars: bars.map(([label, { perSecond = 0 }]) => ({ label, value: perSecond })),
  });
}

export const run: Benchmark = async (bench) => {
  const options = {
    only: { type: 'string' },
    calls: { type: 'string', default: '200' },
    import: { type: 'boolean' },
  } as const;
  const { values } = parseArgs({ args: bench.args, options });
  const calls = Number(values.calls);
  if (!Number.isInteger(calls) || calls < 10 || calls > 100_000)
    throw new Error('--calls takes a whole number from 10 to 100,000.');
  const cases = { ...CASES, ...IMPORTED };
  const names = values.only?.split(',') ?? ['proofs', ...Object.keys(values.import ? cases : CASES)];
  if (names.some((name) => name !== 'proofs' && !Object.hasOwn(cases, name)))
    throw new Error(`The cases are proofs, ${Object.keys(cases).join(', ')}.`);

  const results: Results = {};
  for (const name of names) {
    Object.assign(
      results,
      name === 'proofs' ? await proofsAlone(bench.meter) : await runCase(name, cases[name]!, calls, bench),
    );
  }
  report(results, bench);
  return results;
};
