/** A music service on loopback: server, gateway and site in a process each. */
import { fork, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { prepareDemo } from '../../../cli/deployment/folder.ts';
import { openStore, serverOf } from '../../../cli/deployment/open.ts';
import { freePorts } from '../../../cli/free-port.ts';
import { openSubscriptions } from '../../../server/index.ts';
import { EPOCH_SECONDS, PACE } from './schedule.ts';

export const SEATS = 255;
const ROLES = ['server', 'gateway', 'site'] as const;
export type Role = (typeof ROLES)[number];
/** A listener has two connections to the gateway. */
const maxConnections = 50_000;

export interface Usage {
  readonly cpuMs: number;
  readonly rss: number;
  /** The heap and the buffers outside it. */
  readonly live: number;
}

export interface Station {
  readonly server: string;
  readonly gateway: string;
  songUrl(bytes: number): string;
  newCode(): Promise<string>;
  /** With `collect`, after a garbage collection. */
  usage(collect: boolean): Promise<Record<Role, Usage>>;
}

function answerOf<T>(child: ChildProcess): Promise<T> {
  return new Promise((resolve, reject) => {
    const fail = (): void => reject(new Error('A service has stopped.'));
    child.once('exit', fail).once('message', (message) => {
      child.off('exit', fail);
      resolve(message as T);
    });
  });
}

export async function withStation<T>(work: (station: Station) => Promise<T>): Promise<T> {
  const folder = mkdtempSync(join(tmpdir(), 'anonpass-bench-'));
  const [serverPort, gatewayPort, sitePort] = await freePorts(3);
  const [server, gateway] = [
    `http://auth.localhost:${serverPort}`,
    `http://gateway.localhost:${gatewayPort}`,
  ];
  const settings = {
    server: { origin: server, epochSeconds: EPOCH_SECONDS, seats: SEATS, period: 'year' as const },
    gateway: {
      origin: gateway,
      server,
      sites: [{ name: 'Music', label: 'music', url: `http://127.0.0.1:${sitePort}`, pace: PACE }],
    },
    listen: {
      server: { port: serverPort, maxConnections },
      gateway: { port: gatewayPort, maxConnections },
      admin: { port: 0 },
    },
    log: 'error' as const,
  };
  const config = prepareDemo(folder, settings);
  const store = await openStore(folder, config.store);
  const children: ChildProcess[] = [];
  const exits: Promise<unknown>[] = [];
  try {
    for (const role of ROLES) {
      const child = fork(new URL('service.js', import.meta.url), [role, folder, JSON.stringify(settings)], {
        execArgv: ['--expose-gc'],
      });
      children.push(child);
      exits.push(once(child, 'exit'));
      await answerOf(child);
    }
    const subscriptions = await openSubscriptions({ ...serverOf(config), store });
    return await work({
      server,
      gateway,
      songUrl: (bytes) => `${gateway.replace('//', '//music.')}/${bytes}`,
      newCode: async () => (await subscriptions.create()).code,
      async usage(collect) {
        for (const child of children) child.send(collect);
        const [ofServer, ofGateway, ofSite] = await Promise.all(children.map(answerOf<Usage>));
        return { server: ofServer!, gateway: ofGateway!, site: ofSite! };
      },
    });
  } finally {
    for (const child of children) child.kill('SIGKILL');
    await Promise.all(exits);
    await store.close();
    rmSync(folder, { recursive: true, force: true });
  }
}
