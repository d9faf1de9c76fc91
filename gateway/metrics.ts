/** Usage, counted for each site. No label says anything about a reader or an article. */
import { Counter, Gauge, type Registry } from 'prom-client';

export interface Metrics {
  readonly countRequest: (site: string, outcome: string) => void;
  readonly countBytes: (site: string, bytes: number) => void;
  readonly upstreamFailures: Counter<'site' | 'cause'>;
  readonly tickets: Counter<'outcome'>;
}

/** prom-client checks and hashes the labels at every count, so the busy ones are summed here until a scrape. */
class Tally {
  readonly #sums = new Map<string, number>();

  add(key: string, amount: number): void {
    this.#sums.set(key, (this.#sums.get(key) ?? 0) + amount);
  }

  take(): [key: string, sum: number][] {
    const sums = [...this.#sums];
    this.#sums.clear();
    return sums;
  }
}

export function createMetrics(registry: Registry | undefined, sessions: () => number): Metrics {
  const registers = registry ? [registry] : [];
  const counter = <Label extends string>(
    name: string,
    help: string,
    labelNames: Label[],
    collect = (): void => {},
  ): Counter<Label> =>
    new Counter({ name: `anonpass_gateway_${name}_total`, help, labelNames, registers, collect });
  registry?.registerMetric(
    new Gauge({
      name: 'anonpass_gateway_sessions',
      help: 'Live sessions that this process has served.',
      registers: [],
      collect() {
        this.set(sessions());
      },
    }),
  );
  const byOutcome = new Map<string, Tally>();
  const requests = counter(
    'requests',
    'Requests for a site, by what was decided.',
    ['site', 'outcome'],
    () => {
      for (const [outcome, tally] of byOutcome) {
        for (const [site, count] of tally.take()) requests.inc({ site, outcome }, count);
      }
    },
  );
  const sent = new Tally();
  const bytes = counter('sent_bytes', "Bytes of a site's answers sent to readers.", ['site'], () => {
    for (const [site, sum] of sent.take()) bytes.inc({ site }, sum);
  });
  return {
    countRequest: (site, outcome) => {
      if (!byOutcome.has(outcome)) byOutcome.set(outcome, new Tally());
      byOutcome.get(outcome)!.add(site, 1);
    },
    countBytes: (site, amount) => sent.add(site, amount),
    upstreamFailures: counter('upstream_failures', 'Requests that a site failed.', ['site', 'cause']),
    tickets: counter('tickets', 'Tickets posted, by `admitted` or the error.', ['outcome']),
  };
}
