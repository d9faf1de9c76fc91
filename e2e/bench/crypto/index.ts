/** `npm run bench -- crypto [--no-peers] [--no-browsers]` */
import { parseArgs } from 'node:util';
import type { Bench, Benchmark } from '../bench.ts';
import type { Results } from '../measure.ts';
import { BROWSERS } from './browsers.ts';
import { coreOperations } from './operations.ts';
import { paperOperations } from './paper.ts';
import { peerOperations } from './peers.ts';

/** What a server spends to let one reader in, by each scheme. */
const ADMISSIONS = {
  'Anon-Pass, login': ['login-server'],
  'Anon-Pass, re-up': ['reup-server'],
  "The paper's login on this curve": ['paper-login-server'],
  'BBS with a pseudonym': ['bbs-pseudonym-server'],
  'Privacy Pass VOPRF, issue and redeem': [
    'privacy-pass-voprf-issue-server',
    'privacy-pass-voprf-redeem-server',
  ],
  'Privacy Pass RSA, redeem only': ['privacy-pass-rsa-redeem-server'],
};

function show({ table }: Bench, where: string, results: Results, pairingMs: number): void {
  const rows = Object.entries(results).map(([name, { ms, bytes = 0 }]) => [name, ms, ms / pairingMs, bytes]);
  table([[where, 'ms', 'pairings', 'bytes'], ...rows]);
}

function compare({ meter, table, plot }: Bench, results: Results): void {
  const bars = Object.entries(ADMISSIONS)
    .filter(([, names]) => names.every((name) => name in results))
    .map(([label, names]) => ({
      label,
      value: names.reduce((ms, name) => ms + results[name]!.ms, 0) / meter.pairingMs,
      muted: !label.startsWith('Anon-Pass'),
    }));
  table([
    ['Server, for one admission', 'pairings', 'times our login'],
    ...bars.map(({ label, value }) => [label, value, value / bars[0]!.value]),
  ]);
  plot('bench-crypto', { title: 'Server CPU to admit a reader, in pairings', bars });
}

export const run: Benchmark = async (bench) => {
  const { args, meter, progress } = bench;
  const { values } = parseArgs({
    args,
    options: { 'no-peers': { type: 'boolean' }, 'no-browsers': { type: 'boolean' } },
  });
  // A machine without a registry or a browser still gets the other figures.
  const leaveOut = (what: string) => (error: Error) =>
    progress(`${what} left out: ${error.message.trim().split('\n')[0]}`);

  const peers = values['no-peers'] ? {} : await peerOperations(progress).catch(leaveOut('The peers are'));
  progress('Timing each operation in Node.');
  const results = await meter.measure({ ...coreOperations(), ...paperOperations(), ...peers }, 21);
  show(bench, 'Node, CPU time', results, meter.pairingMs);
  compare(bench, results);

  for (const [name, measure] of values['no-browsers'] ? [] : Object.entries(BROWSERS)) {
    progress(`Timing each operation in ${name}.`);
    const page = await measure().catch(leaveOut(`${name} is`));
    if (!page) continue;
    show(bench, `${name}, elapsed time`, page.results, page.pairingMs);
    for (const [operation, result] of Object.entries({ pairing: { ms: page.pairingMs }, ...page.results })) {
      results[`${name.toLowerCase()}-${operation}`] = result;
    }
  }
  return results;
};
