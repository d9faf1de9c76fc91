/** Chromium's tabs through its DevTools port. A debugger is attached to a tab only while an expression runs in it. */
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { WebSocket } from 'ws';

interface Target {
  readonly id: string;
  readonly url: string;
  readonly webSocketDebuggerUrl: string;
}

interface Evaluated<Value> {
  readonly result?: { readonly result: { readonly value: Value }; readonly exceptionDetails?: object };
}

export interface Tab {
  evaluate<Value>(expression: string): Promise<Value>;
  /** Resolves once the tab is at `url`. */
  reaches(url: string): Promise<void>;
  close(): Promise<void>;
}

/** Tries for ten seconds. */
async function eventually<Value>(attempt: () => Promise<Value>): Promise<Value> {
  for (let tries = 1; ; tries++) {
    await sleep(1000);
    try {
      return await attempt();
    } catch (error) {
      if (tries === 10) throw error;
    }
  }
}

async function evaluate<Value>(target: Target, expression: string): Promise<Value> {
  const socket = new WebSocket(target.webSocketDebuggerUrl);
  try {
    await once(socket, 'open');
    const params = { expression, awaitPromise: true, returnByValue: true };
    socket.send(JSON.stringify({ id: 1, method: 'Runtime.evaluate', params }));
    const [reply] = (await once(socket, 'message', { signal: AbortSignal.timeout(30_000) })) as [Buffer];
    const { result } = JSON.parse(String(reply)) as Evaluated<Value>;
    if (!result || result.exceptionDetails) throw new Error(`The browser answered ${String(reply)}`);
    return result.result.value;
  } finally {
    socket.close();
  }
}

export async function openTab(port: number, url: string): Promise<Tab> {
  const ask = (path: string): Promise<Response> =>
    fetch(`http://127.0.0.1:${port}/json/${path}`, { method: 'PUT' });
  const target = (await (await eventually(() => ask(`new?${url}`))).json()) as Target;
  const tab: Tab = {
    evaluate: (expression) => evaluate(target, expression),
    reaches: (wanted) =>
      eventually(async () => {
        const shown = ((await (await ask('list')).json()) as Target[]).find(({ id }) => id === target.id);
        if (shown?.url !== wanted) throw new Error(`A tab is at ${shown?.url} and not at ${wanted}.`);
      }),
    close: async () => void (await ask(`close/${target.id}`)),
  };
  await tab.reaches(url);
  return tab;
}
