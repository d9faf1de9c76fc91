/** One admitted request: to the site, and the site's answer back. */
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http';
import { Readable, type Duplex } from 'node:stream';
import { ACCESS_HEADER, type Admission } from '../access/admit.ts';
import { unavailable } from '../access/denials.ts';
import type { Services } from '../services.ts';
import type { SignInSite } from '../signin/index.ts';
import { fixedCookiesFor } from '../sites/index.ts';
import type { Answer } from './answer.ts';
import type { Destination } from './destination.ts';
import { Meter } from './meter.ts';
import { Relay } from './relay.ts';
import { bodyOf } from './request-body.ts';
import { anonymousHeaders, ordinaryHeaders } from './request-headers.ts';
import { headersForReader } from './response-headers.ts';
import { isWebSocket, splice } from './upgrades.ts';

export interface Exchange {
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
  /** Path and query, as sent. */
  readonly target: string;
  readonly destination: Destination;
  readonly signInSite: SignInSite;
  readonly admission: Admission;
}

type Body = Awaited<ReturnType<typeof bodyOf>>;
type Fetched = [answer: Answer, setCookie: string[]];

/** A browser sends no cookie with a CORS preflight, so one is let through for its headers alone. */
export function isPreflight({ method, headers }: IncomingMessage): boolean {
  return method === 'OPTIONS' && headers['access-control-request-method'] !== undefined;
}

function send(
  { client }: Services,
  exchange: Exchange,
  headers: IncomingHttpHeaders,
  body: Body,
): Promise<Answer> {
  const { request, response, target, destination, admission } = exchange;
  Object.assign(headers, destination.headers);
  if (destination.site.own) headers[ACCESS_HEADER] = admission.access;
  return client.send({
    origin: destination.dial,
    path: target,
    method: request.method!,
    headers,
    body,
    upgrade: isWebSocket(request) ? 'websocket' : undefined,
    isNamedHost: destination.isNamedHost,
    isReadSlowly: destination.site.pace !== undefined,
    onAbandon: (abort) => (response.destroyed ? abort() : response.on('close', abort)),
  });
}

async function fetchAsVisitor(services: Services, exchange: Exchange, body: Body): Promise<Fetched> {
  const { request, destination } = exchange;
  const headers = ordinaryHeaders(destination.site, request.headers, request.socket.remoteAddress);
  return [await send(services, exchange, headers, body), []];
}

async function fetchAnonymously(services: Services, exchange: Exchange, body: Body): Promise<Fetched> {
  const { request, target, destination, signInSite, admission } = exchange;
  const { site, toUpstream } = destination;
  const url = new URL(destination.origin + target);
  const common = await anonymousHeaders(services.settings.upstream, site, request.headers, toUpstream);
  // A range counts bytes of the file itself.
  common['accept-encoding'] = common.range ? 'identity' : destination.acceptEncoding(request.headers);

  for (let isFirstTry = true; ; isFirstTry = false) {
    const attempt = await services.signIn.prepare(signInSite, admission.session, url, request.headers.cookie);
    const headers: IncomingHttpHeaders = { ...common, ...attempt.headers };
    const fixed = fixedCookiesFor(site, url);
    if (fixed.length > 0) headers.cookie = [headers.cookie ?? [], fixed].flat().join('; ');
    const answer = await send(services, exchange, headers, body);
    const { retry, setCookie } = await attempt
      .observe(answer.statusCode, answer.headers, isFirstTry)
      .catch((error: unknown) => {
        answer.body.destroy();
        throw error;
      });
    if (!retry) return [answer, setCookie];
    answer.body.destroy();
    if (body instanceof Readable) throw unavailable();
  }
}

/** Rejects if the site fails. `response.headersSent` then says whether the reader can still be told. */
export async function forward(services: Services, exchange: Exchange): Promise<void> {
  const { request, response, target, destination, admission } = exchange;
  const sent = await bodyOf(request, services.settings.limits.uploadBytes);
  const [answer, setCookie] = await (admission.isOrdinary ? fetchAsVisitor : fetchAnonymously)(
    services,
    exchange,
    sent,
  );
  const meter = new Meter(services, destination.site, admission.session, target);

  if (answer.statusCode === 101) {
    const headers = headersForReader(answer.headers, admission, setCookie);
    return splice(request.socket, answer.body as Duplex, headers, meter);
  }

  const { headers, body } = await destination.adapt(request, target, answer);
  const begin = (): void => {
    if (!response.headersSent)
      response.writeHead(answer.statusCode, headersForReader(headers, admission, setCookie));
  };
  if (admission.access === 'public' && isPreflight(request)) {
    delete headers['content-length'];
    body.destroy();
  } else {
    if (/^text\/event-stream\b/i.test(String(headers['content-type']))) {
      response.setHeader('x-accel-buffering', 'no');
      begin();
      response.flushHeaders();
    }
    // A small answer has arrived with its head, and can do without a stream's machinery.
    const length = Number(headers['content-length'] ?? Infinity);
    const isWhole = length > 0 && body.readableLength === length;
    const relay = new Relay(response, meter, begin);
    await (isWhole ? relay.send(body.read() as Buffer) : relay.copy(body, length));
  }
  begin();
  response.end();
}
