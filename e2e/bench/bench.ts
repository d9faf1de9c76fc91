/** What a benchmark gets and gives. `e2e/bench/NAME/index.ts` exports `run`, of the type `Benchmark`. */
import type { Meter, Results } from './measure.ts';
import type { Chart } from './plot.ts';

export interface Bench {
  /** The arguments after the name, without `--json` and `--plots`, for `util.parseArgs`. */
  readonly args: string[];
  /** Counts CPU time. WebAssembly is loaded. */
  readonly meter: Meter;
  /** A line on standard error. */
  readonly progress: (message: string) => void;
  /** Aligned columns on standard output. The first row is the heading. */
  readonly table: (rows: readonly (readonly (string | number)[])[]) => void;
  /** With `--plots`, writes docs/images/NAME.svg. */
  readonly plot: (name: string, chart: Chart) => void;
}

/** It prints its own tables, stops whatever it started, and returns the figures for `--json`. */
export type Benchmark = (bench: Bench) => Promise<Results>;

/** Three significant digits, but whole numbers in full. */
export function figure(value: number): string {
  const digits = Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return value.toLocaleString('en-US', digits);
}
