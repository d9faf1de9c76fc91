/** The demo is an ordinary deployment whose configuration comes from flags. */
import { createHash, randomBytes } from 'node:crypto';
import { DEFAULT_MAX_EPOCHS } from '../../protocol/epochs.ts';
import { PATHS } from '../../protocol/http.ts';
import { openBase } from '../../server/base.ts';
import { reportKeys } from '../../server/keys/report.ts';
import type { ServerSettingsInput } from '../../server/settings.ts';
import { openSubscriptions } from '../../server/subscriptions/subscriptions.ts';
import type { Config } from '../deployment/config.ts';
import { prepareDemo } from '../deployment/folder.ts';
import { serverOf, type Service } from '../deployment/open.ts';
import { serve } from '../deployment/serve.ts';
import { freePorts } from '../free-port.ts';
import type { DemoFlags } from './flags.ts';
import type { SampleSites } from './sites.ts';

/** The line that `--json` prints. */
export interface DemoAddresses {
  readonly server: string;
  readonly gateway: string;
  readonly article: string;
  readonly codes: string[];
  readonly turnstile: { readonly url: string; readonly token: string };
  readonly paidArticle: string | undefined;
}

export interface Demo {
  readonly addresses: DemoAddresses;
  close(): Promise<void>;
}

function serverSettings(origin: string, flags: DemoFlags, gateToken: string): ServerSettingsInput {
  const { epochSeconds, seats, revocable, credits } = flags;
  // A revocation waits for the sessions that are already paid ahead, so those are kept short.
  const maxEpochs = revocable ? 2 : DEFAULT_MAX_EPOCHS;
  return {
    origin,
    name: 'Anon-Pass demo',
    contact: 'whoever runs this demo',
    epochSeconds,
    seats,
    maxEpochs,
    period: 'year',
    turnstile: { epochs: Math.min(3, maxEpochs), gates: [{ name: 'Demo gate', token: gateToken }] },
    ...(revocable && { revocation: { enabled: true, intervalSeconds: 1 } }),
    ...(credits !== undefined && { credits: { openingBalance: credits, terminals: ['shop', 'charger'] } }),
  };
}

/** Something that every demo of one folder agrees on, and no other. */
function derived(config: Config, purpose: string): string {
  return createHash('sha256')
    .update(`anonpass/demo/${purpose}`)
    .update(serverOf(config).masterSecret)
    .digest('hex');
}

/** A key cannot change once it is published, so a used folder may not follow the flags. */
async function noteOlderKey(service: Service, flags: DemoFlags): Promise<void> {
  const { periodKeys } = await reportKeys(await openBase(service));
  const key = periodKeys.find(({ state }) => state === 'current');
  if (key === undefined || (key.epochSeconds === flags.epochSeconds && key.seats === flags.seats)) return;
  console.error(
    `This folder's key has epochs of ${key.epochSeconds} seconds and ${key.seats} seats. Use an empty folder for others.`,
  );
}

export async function startDemo(folder: string, flags: DemoFlags, sites: SampleSites): Promise<Demo> {
  const [serverPort, gatewayPort] = flags.port === 0 ? await freePorts(2) : [flags.port, flags.port + 1];
  const server = new URL(`http://auth.anonpass.localhost:${serverPort}`).origin;
  const gateway = new URL(`http://gateway.anonpass.localhost:${gatewayPort}`).origin;

  const configure = (gateToken: string, prefix?: string): Config =>
    prepareDemo(folder, {
      server: serverSettings(server, flags, gateToken),
      gateway: {
        origin: gateway,
        server,
        sites: sites.settings,
        records: { accessHours: flags.revocable ? 1 : 0 },
      },
      listen: {
        server: { port: serverPort },
        gateway: { port: gatewayPort },
        admin: { port: 0 },
        drainSeconds: 0,
      },
      store: { redis: flags.redis, prefix },
      log: 'warn',
    });
  // The folder's keys exist only after the first call. The prefix keeps other folders' demos on one Redis apart.
  const draft = configure(randomBytes(16).toString('hex'));
  const token = derived(draft, 'gate').slice(0, 32);
  const config = configure(token, `anonpass-demo-${derived(draft, 'store').slice(0, 12)}:`);

  const running = await serve(folder, config);
  try {
    const service = { ...serverOf(config), store: running.store };
    await noteOlderKey(service, flags);
    const subscriptions = await openSubscriptions(service);
    const codes: string[] = [];
    while (codes.length < flags.codes) {
      const batch = Array.from({ length: Math.min(200, flags.codes - codes.length) }, () =>
        subscriptions.create(),
      );
      codes.push(...(await Promise.all(batch)).map(({ code }) => code));
    }
    const news = gateway.replace('//', '//news.');
    const [article, paidArticle] = [news + sites.articlePath, sites.paidPath && news + sites.paidPath];
    const turnstile = { url: server + PATHS.turnstile, token };
    return {
      addresses: { server, gateway, article, codes, turnstile, paidArticle },
      close: () => running.close(),
    };
  } catch (error) {
    await running.close();
    throw error;
  }
}
