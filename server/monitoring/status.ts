/** The status page's route, and the metric that comes from the store. */
import type { FastifyInstance } from 'fastify';
import { Gauge } from 'prom-client';
import type { Base } from '../base.ts';
import { reportKeys, type KeyReport } from '../keys/report.ts';
import type { AdminOptions } from '../options.ts';
import { sendHtml } from '../pages.ts';
import { History, SAMPLE_MS } from './history.ts';
import { requireToken } from './plugin.ts';
import { statusPage } from './status-page.ts';

export function addStatus(app: FastifyInstance, base: Base, { registry, token }: AdminOptions): void {
  // Monitoring matters most when the store is down, so it goes on without the keys.
  const keys = (): Promise<KeyReport | undefined> => reportKeys(base).catch(() => undefined);

  const holders: Gauge<'series' | 'state'> = new Gauge({
    name: 'anonpass_key_holders',
    help: 'Credentials issued under the current and the next key, by all servers.',
    labelNames: ['series', 'state'],
    registers: [registry],
    async collect() {
      const report = await keys();
      holders.reset();
      for (const key of report?.periodKeys ?? [])
        holders.inc({ series: key.series, state: key.state }, key.holders);
    },
  });

  const history = new History(registry);
  const sample = (): void => void history.sample(base.clock());
  const timer = setInterval(sample, SAMPLE_MS).unref();
  app.addHook('onReady', async () => sample());
  app.addHook('onClose', async () => clearInterval(timer));

  const schema = { hide: true };
  app.get('/', { schema }, (_request, reply) => reply.redirect('status'));
  app.get('/status', { schema, onRequest: requireToken(token, 'Basic') }, async (_request, reply) =>
    sendHtml(
      reply.header('refresh', SAMPLE_MS / 1000),
      statusPage(base.settings.name, history.samples, await keys()),
    ),
  );
}
