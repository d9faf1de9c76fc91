/** Usage, counted for each site. No label says anything about a reader or an article. */
import { Counter, Gauge, type Registry } from 'prom-client';

export interface Metrics {
  readonly requests: Counter<'site' | 'outcome'>;
  readonly bytes: Counter<'site'>;
  readonly upstreamFailures: Counter<'site' | 'cause'>;
  readonly tickets: Counter<'outcome'>;
}

export function createMetrics(registry: Registry | undefined, sessions: () => number): Metrics {
  const registers = registry ? [registry] : [];
  const counter = <Label extends string>(name: string, help: string, labelNames: Label[]): Counter<Label> =>
    new Counter({ name: `anonpass_gateway_${name}_total`, help, labelNames, registers });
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
  return {
    requests: counter('requests', 'Requests for a site, by what was decided.', ['site', 'outcome']),
    bytes: counter('sent_bytes', "Bytes of a site's answers sent to readers.", ['site']),
    upstreamFailures: counter('upstream_failures', 'Requests that a site failed.', ['site', 'cause']),
    tickets: counter('tickets', 'Tickets posted, by `admitted` or the error.', ['outcome']),
  };
}
