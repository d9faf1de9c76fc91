/** An HTTP proxy for a test browser, which sees everything that the services see. It leads only to loopback. */
import { once } from 'node:events';
import { createServer, request as send, type IncomingHttpHeaders } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';

export interface Overheard {
  readonly url: URL;
  readonly headers: IncomingHttpHeaders;
  readonly body: string;
}

export async function startWiretap() {
  const heard: Overheard[] = [];
  const proxy = createServer(async (request, response) => {
    const { method, headers } = request;
    const url = new URL(request.url!);
    const body = await buffer(request).catch(() => undefined);
    if (!body || !url.hostname.endsWith('.anonpass.localhost')) return response.destroy();
    heard.push({ url, headers, body: body.toString() });
    const onward = {
      host: '127.0.0.1',
      port: url.port,
      path: url.pathname + url.search,
      method,
      headers,
      agent: false,
    };
    send(onward, (answer) => answer.pipe(response.writeHead(answer.statusCode!, answer.headers)))
      .on('error', () => response.destroy())
      .end(body);
  }).listen(0, '127.0.0.1');
  await once(proxy, 'listening');
  return {
    /** Chromium's flags for going through it. */
    args: [
      `--proxy-server=127.0.0.1:${(proxy.address() as AddressInfo).port}`,
      '--proxy-bypass-list=<-loopback>',
    ],
    heard,
    calls: (pathname: string) => heard.filter(({ url }) => url.pathname === pathname),
    close: () => proxy.close().closeAllConnections(),
  };
}
