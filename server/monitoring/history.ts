/** The last half hour of this process's own metrics, for the status page. */
import type { Registry } from 'prom-client';
import { REQUESTS, SESSIONS } from './metrics.ts';

export const SAMPLE_MS = 5000;
const MAX_SAMPLES = 360;

export interface Sample {
  readonly timeMs: number;
  readonly sessions: number;
  /** These three are rates, per second since the sample before. */
  readonly logins: number;
  readonly reups: number;
  readonly refusals: number;
}

async function sum(
  registry: Registry,
  name: string,
  where: (labels: Partial<Record<string, unknown>>) => boolean,
): Promise<number> {
  const values = (await registry.getSingleMetric(name)?.get())?.values ?? [];
  return values.filter(({ labels }) => where(labels)).reduce((total, { value }) => total + value, 0);
}

export class History {
  readonly samples: Sample[] = [];
  readonly #registry: Registry;
  #totals: Omit<Sample, 'sessions'> | undefined;

  constructor(registry: Registry) {
    this.#registry = registry;
  }

  async sample(timeMs: number): Promise<void> {
    const granted = (name: string): Promise<number> =>
      sum(this.#registry, REQUESTS, ({ call, result }) => call === name && result === 'ok');
    const sessions = await sum(this.#registry, SESSIONS, () => true);
    const totals = {
      timeMs,
      logins: await granted('login'),
      reups: await granted('reup'),
      refusals: await sum(this.#registry, REQUESTS, ({ result }) => result !== 'ok'),
    };
    const before = this.#totals;
    this.#totals = totals;
    if (!before || timeMs <= before.timeMs) return;
    const rate = (name: keyof typeof totals): number =>
      ((totals[name] - before[name]) * 1000) / (timeMs - before.timeMs);
    this.samples.push({
      timeMs,
      sessions,
      logins: rate('logins'),
      reups: rate('reups'),
      refusals: rate('refusals'),
    });
    if (this.samples.length > MAX_SAMPLES) this.samples.shift();
  }
}
