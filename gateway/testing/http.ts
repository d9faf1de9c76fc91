/** A plain HTTP client and server on loopback, which send and keep exactly what they are given. */
import { once } from 'node:events';
import * as http from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { onTestFinished, vi } from 'vitest';

export interface Ask {
  readonly method?: string;
  readonly headers?: http.OutgoingHttpHeaders;
  readonly body?: string | Buffer;
  readonly agent?: http.Agent;
}

export interface Reply {
  readonly status: number;
  readonly headers: http.IncomingHttpHeaders;
  readonly body: Buffer;
  readonly text: string;
}

/** Resolves with the head of the answer. */
export function open(port: number, path: string, { body, ...ask }: Ask = {}): Promise<http.IncomingMessage> {
  return new Promise((resolve, reject) => {
    http
      .request({ host: '127.0.0.1', port, path, agent: false, ...ask }, resolve)
      .on('error', reject)
      .end(body);
  });
}

export async function call(port: number, path: string, ask?: Ask): Promise<Reply> {
  const response = await open(port, path, ask);
  const body = await buffer(response);
  return { status: response.statusCode!, headers: response.headers, body, text: body.toString() };
}

/** Reads an answer in the background. `outcome` says how it ended. */
export function follow(response: http.IncomingMessage) {
  const progress = {
    bytes: 0,
    outcome: new Promise<'whole' | 'cut'>((resolve) => {
      response.on('error', () => {}).on('close', () => resolve(response.complete ? 'whole' : 'cut'));
    }),
  };
  response.on('data', (chunk: Buffer) => (progress.bytes += chunk.length));
  return progress;
}

export const article: http.RequestListener = (_request, response) => {
  response.writeHead(200, { 'content-type': 'text/plain' }).end('The article.');
};

/** Answers for ever, a little at a time. */
export const endless: http.RequestListener = (_request, response) => {
  response.writeHead(200, { 'content-type': 'audio/mpeg' });
  const timer = setInterval(() => response.write(Buffer.alloc(2048, 1)), 10);
  response.on('close', () => clearInterval(timer));
};

/** A site that lasts for the test, and keeps the requests that it gets. */
export async function startSite(listener: http.RequestListener = article) {
  const seen: http.IncomingMessage[] = [];
  const server = http.createServer((request, response) => {
    seen.push(request);
    listener(request, response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const { port } = server.address() as AddressInfo;
  return { server, seen, port, url: `http://127.0.0.1:${port}` };
}

export async function until(holds: () => unknown): Promise<void> {
  await vi.waitUntil(holds, { timeout: 20_000, interval: 10 });
}
