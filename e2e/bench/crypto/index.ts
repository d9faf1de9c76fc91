import type { Benchmark } from '../bench.ts';
import { coreOperations } from './operations.ts';
import { paperOperations } from './paper.ts';

export const run: Benchmark = async ({ meter, progress, table }) => {
  progress('Timing each operation in Node.');
  const results = await meter.measure({ ...coreOperations(), ...paperOperations() });
  const rows = Object.entries(results).map(([name, { ms, bytes = 0 }]) => [
    name,
    ms,
    ms / meter.pairingMs,
    bytes,
  ]);
  table([['Node', 'ms', 'pairings', 'bytes'], ...rows]);
  return results;
};
