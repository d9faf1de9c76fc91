import { fork } from 'node:child_process';
import { once } from 'node:events';
import type { GatewaySettingsInput } from '../../../gateway/settings.ts';

export type Order =
  | { readonly role: 'site' }
  | { readonly role: 'bare'; readonly upstream: string }
  | {
      readonly role: 'gateway';
      readonly settings: GatewaySettingsInput;
      readonly descriptor: unknown;
      readonly folder: string;
    };

export interface Usage {
  readonly cpuMs: number;
  readonly rss: number;
  readonly heapUsed: number;
}

export interface Service {
  readonly origin: string;
  /** With `collect`, after a garbage collection. */
  usage(collect?: boolean): Promise<Usage>;
  stop(): Promise<void>;
}

export async function startService(order: Order): Promise<Service> {
  const child = fork(new URL('service.js', import.meta.url), [JSON.stringify(order)], {
    execArgv: ['--expose-gc'],
  });
  const gone = new AbortController();
  const exited = once(child, 'exit').then(() =>
    gone.abort(new Error(`The ${order.role} process has stopped.`)),
  );
  const answer = async <T>(): Promise<T> => (await once(child, 'message', { signal: gone.signal }))[0] as T;
  return {
    origin: `http://127.0.0.1:${await answer<number>()}`,
    usage: (collect = false) => {
      child.send(collect);
      return answer();
    },
    stop: async () => {
      child.kill();
      await exited;
    },
  };
}
