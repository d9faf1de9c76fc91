/** What all of the server's routes share: how bodies are read, and how refusals are sent, counted and logged. */
import { createHash, timingSafeEqual } from 'node:crypto';
import type { FastifyInstance, FastifyRequest } from 'fastify';
import { fromBase64url } from '../protocol/base64url.ts';
import { AnonPassError } from '../protocol/errors.ts';
import { MAX_BODY_BYTES, MessageRequest } from '../protocol/http.ts';
import { refusalFor } from '../protocol/refusal.ts';
import type { Metrics } from './monitoring/metrics.ts';
import type { Clock } from './options.ts';

declare module 'fastify' {
  interface FastifyContextConfig {
    /** The route's name in the metrics. */
    anonpassCall?: string;
  }
}

/** The options of a route that is counted under `name`. */
export function call(
  name: string,
  bodyLimit: number = MAX_BODY_BYTES,
): { bodyLimit: number; config: { anonpassCall: string } } {
  return { bodyLimit, config: { anonpassCall: name } };
}

export function messageOf(request: FastifyRequest): Uint8Array {
  const body = MessageRequest.safeParse(request.body);
  if (!body.success)
    throw new AnonPassError('malformed', 'The body must be {"message": "<base64url without padding>"}.');
  return fromBase64url(body.data.message);
}

export function bearerOf(request: FastifyRequest): string {
  return /^bearer +(.*)$/is.exec(request.headers.authorization ?? '')?.[1] ?? '';
}

export function digestOf(token: string): Buffer {
  return createHash('sha256').update(token).digest();
}

export function isToken(given: string, expected: string): boolean {
  return timingSafeEqual(digestOf(given), digestOf(expected));
}

/** An error's message or properties can quote a request, so the log gets only its kind and its place in the code. */
export function describeFault(thrown: unknown): {
  type: string;
  code?: string;
  message?: string;
  at?: string[];
} {
  // Our own refusals never do.
  if (thrown instanceof AnonPassError)
    return { type: thrown.name, code: thrown.code, message: thrown.message };
  if (!(thrown instanceof Error)) return { type: typeof thrown, at: [] };
  const frames = (thrown.stack ?? '')
    .replace(thrown.message, '')
    .split('\n')
    .filter((line) => line.startsWith('    at '));
  const code = 'code' in thrown && typeof thrown.code === 'string' ? { code: thrown.code } : {};
  return { type: thrown.name, ...code, at: frames.map((frame) => frame.trim()) };
}

export function answerByProtocol(app: FastifyInstance, clock: Clock, metrics?: Metrics): void {
  const results = new WeakMap<FastifyRequest, string>();
  app.addHook('onRequest', (_request, reply, done) => {
    void reply.header('cache-control', 'no-store').header('x-content-type-options', 'nosniff');
    done();
  });
  app.setErrorHandler((error, request, reply) => {
    const { status, headers, body, unexpected } = refusalFor(error, clock());
    if (unexpected)
      app.log.error({ route: request.routeOptions.url, fault: describeFault(error) }, 'A request failed.');
    results.set(request, body.error);
    // A route that knows better than the default has set its own Retry-After.
    return reply
      .code(status)
      .headers({ ...headers, ...reply.getHeaders() })
      .type('application/json')
      .send(body);
  });
  if (!metrics) return;
  app.addHook('onResponse', (request, reply, done) => {
    const name = request.routeOptions.config.anonpassCall;
    if (name) metrics.answered(name, results.get(request) ?? 'ok', reply.elapsedTime);
    done();
  });
}
