/** `npm run bench -- revocation [--million]` */
import { parseArgs } from 'node:util';
import * as lists from '../../../wasm-crypto/revocation/index.ts';
import { figure, type Bench, type Benchmark } from '../bench.ts';
import { cpuMs, type Results } from '../measure.ts';
import { argumentOperations, Holder, randomList } from './operations.ts';

const SIZES = { 10: 10, 100: 100, '1k': 1000, '10k': 10_000, '100k': 100_000, '1m': 1_000_000 };
const BAN_COUNTS = [0, 100, 1000];
const HANDLES_IN_REFRESH = 1000;

/** Prove and verify in ms, and KB, as Bayer and Groth report them: C++ on one core of 2.54 GHz. */
const PAPER: Record<string, number[]> = {
  '1k': [41, 45, 21],
  '10k': [182, 81, 29],
  '100k': [1420, 217, 35],
  '1m': [15_512, 1315, 41],
};

function once<T>(work: () => T): [T, number] {
  const start = cpuMs();
  return [work(), cpuMs() - start];
}

async function measureSize({ meter, progress }: Bench, name: string, size: number): Promise<Results> {
  progress(`A list of ${figure(size)}.`);
  const list = randomList(size);
  const [polynomial, buildMs] = once(() => lists.buildPolynomial(list));
  const encoded = lists.encodePolynomial(polynomial);
  const [, checkMs] = once(() => lists.decodePolynomial(encoded, list));
  const operations = {
    ...argumentOperations(`nonmembership-${name}`, 'deny', { list, polynomial }),
    ...argumentOperations(`membership-${name}`, 'allow', { list, polynomial }),
  };
  return {
    ...(await meter.measure(operations, size > 100_000 ? 3 : 5)),
    [`polynomial-${name}-build`]: { ms: buildMs, bytes: encoded.length },
    [`polynomial-${name}-check`]: { ms: checkMs, bytes: encoded.length + list.bytes.length },
  };
}

function report({ meter, table, plot }: Bench, sizes: [string, number][], results: Results): void {
  const ms = (name: string): number => results[name]!.ms;
  const pairings = (name: string): number => ms(name) / meter.pairingMs;
  table([
    [
      'Non-membership',
      'prove ms',
      'pairings',
      'verify ms',
      'pairings',
      'bytes',
      'paper: prove ms',
      'verify ms',
      'KB',
    ],
    ...sizes.map(([name, size]) => {
      const [prove, verify] = [`nonmembership-${name}-prove`, `nonmembership-${name}-verify`];
      return [
        size,
        ms(prove),
        pairings(prove),
        ms(verify),
        pairings(verify),
        results[prove]!.bytes!,
        ...(PAPER[name] ?? []),
      ];
    }),
  ]);
  table([
    ['Entries', 'membership: prove ms', 'verify ms', 'polynomial: build ms', 'check ms', 'download bytes'],
    ...sizes.map(([name, size]) => [
      size,
      ...[
        `membership-${name}-prove`,
        `membership-${name}-verify`,
        `polynomial-${name}-build`,
        `polynomial-${name}-check`,
      ].map(ms),
      results[`polynomial-${name}-check`]!.bytes!,
    ]),
  ]);
  const whole = Object.keys(results).filter((name) => /^(login|refresh)/.test(name));
  table([
    [`With ${figure(HANDLES_IN_REFRESH)} handles`, 'ms', 'pairings', 'bytes'],
    ...whole.map((name) => [name, ms(name), pairings(name), results[name]!.bytes!]),
  ]);
  plot('bench-revocation', {
    title: 'Proving that a handle is not in the list',
    x: { label: 'Entries', log: true },
    y: { label: 'CPU time, ms', log: true },
    lines: ['prove', 'verify'].flatMap((side, column) => [
      {
        label: `Anon-Pass, ${side}`,
        points: sizes.map(([name, size]) => [size, ms(`nonmembership-${name}-${side}`)] as const),
      },
      {
        label: `Bayer-Groth, ${side}`,
        points: sizes.flatMap(([name, size]) => (PAPER[name] ? [[size, PAPER[name][column]!] as const] : [])),
      },
    ]),
  });
}

export const run: Benchmark = async (bench) => {
  const { args, meter, progress } = bench;
  const { values } = parseArgs({ args, options: { million: { type: 'boolean' } } });
  const sizes = Object.entries(SIZES).filter(([, size]) => values.million || size < 1_000_000);
  const holder = new Holder();
  const results = await meter.measure(holder.login());
  for (const bans of BAN_COUNTS) {
    progress(`A refresh with ${figure(bans)} bans.`);
    Object.assign(results, await meter.measure(holder.refresh(HANDLES_IN_REFRESH, bans), 3));
  }
  for (const [name, size] of sizes) Object.assign(results, await measureSize(bench, name, size));
  report(bench, sizes, results);
  return results;
};
