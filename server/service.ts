/** The running parts of one server, which its routes share. */
import type { FastifyInstance } from 'fastify';
import { Registry } from 'prom-client';
import { openBase, type Base } from './base.ts';
import { describeFault } from './http.ts';
import { Keyring } from './keys/keyring.ts';
import { keySeries } from './keys/series.ts';
import { Metrics } from './monitoring/metrics.ts';
import type { Clock, ServerOptions } from './options.ts';
import type { Enforcement } from './revocation/enforcement.ts';
import { WorkerPool, type PoolSettings } from './workers/pool.ts';

const KEY_REFRESH_MS = 1000;

export interface Service extends Base {
  readonly keyring: Keyring;
  readonly workers: WorkerPool;
  readonly metrics: Metrics;
  /** Absent unless the service is revocable. */
  readonly revocation?: Enforcement | undefined;
}

/** The threads stop when `app` closes. */
export async function startWorkers(
  app: FastifyInstance,
  settings: PoolSettings,
  clock: Clock,
  registry: Registry = new Registry(),
): Promise<Pick<Service, 'workers' | 'metrics'>> {
  const metrics: Metrics = new Metrics(registry, clock, () => workers.waiting);
  const workers = new WorkerPool(settings, (cause) => {
    metrics.workerFaults.inc();
    app.log.error({ fault: describeFault(cause) }, 'A worker thread failed.');
  });
  app.addHook('onClose', () => workers.close());
  await workers.started();
  return { workers, metrics };
}

function keepFresh(app: FastifyInstance, keyring: Keyring): void {
  let failing = false;
  let latest: Promise<unknown> | undefined;
  const recovered = (): void => void (failing = false);
  const failed = (cause: unknown): void => {
    if (!failing)
      app.log.warn(
        { fault: describeFault(cause) },
        'The keys could not be refreshed; using the last ones read.',
      );
    failing = true;
  };
  const timer = setInterval(
    () => void (latest = keyring.refresh().then(recovered, failed)),
    KEY_REFRESH_MS,
  ).unref();
  app.addHook('onClose', async () => {
    clearInterval(timer);
    await latest;
  });
}

export async function startService(app: FastifyInstance, options: ServerOptions): Promise<Service> {
  const base = await openBase(options);
  const keyring = new Keyring(base, keySeries(base.settings));
  await keyring.refresh();
  keepFresh(app, keyring);
  return { ...base, keyring, ...(await startWorkers(app, base.settings, base.clock, options.registry)) };
}
