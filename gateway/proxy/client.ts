/** The gateway's calls to sites. Connections are shared by all readers, so they tell a site nothing. */
import type { IncomingHttpHeaders } from 'node:http';
import type { Readable } from 'node:stream';
import { Agent, buildConnector } from 'undici';
import type { Resolver } from '../options.ts';
import { asLookup, publicOnly } from './addresses.ts';
import { AnswerHandler, type Answer } from './answer.ts';
import { withSmallReads } from './small-reads.ts';

export interface Call {
  readonly origin: string;
  /** Path and query, sent as they are. */
  readonly path: string;
  readonly method: string;
  readonly headers: IncomingHttpHeaders;
  readonly body?: Buffer | string | Readable | undefined;
  readonly upgrade?: string | undefined;
  /** The operator named this very host, so it may be on a private network. */
  readonly isNamedHost: boolean;
  /** The body may wait for minutes, so no more of it is taken from the connection than has been asked for. */
  readonly isReadSlowly?: boolean;
  /** Calls `abort` if the answer is no longer wanted. */
  readonly onAbandon: (abort: () => void) => void;
}

export interface Timeouts {
  readonly connectSeconds: number;
  readonly answerSeconds: number;
  readonly idleSeconds: number;
}

const READ_AHEAD_BYTES = 64 * 1024;

type Agents = Record<'usual' | 'slow', Agent>;

function agentsFor(resolve: Resolver, timeouts: Timeouts): Agents {
  const connecting = { lookup: asLookup(resolve), timeout: Math.ceil(timeouts.connectSeconds * 1000) };
  const agent = (connect: buildConnector.connector): Agent =>
    new Agent({
      connect,
      headersTimeout: Math.ceil(timeouts.answerSeconds * 1000),
      bodyTimeout: Math.ceil(timeouts.idleSeconds * 1000),
      // News sites send policies and cookies well past Node's 16 KB.
      maxHeaderSize: 128 * 1024,
    });
  return { usual: agent(buildConnector(connecting)), slow: agent(withSmallReads(connecting)) };
}

export class UpstreamClient {
  readonly #named: Agents;
  readonly #publicOnly: Agents;

  constructor(resolve: Resolver, timeouts: Timeouts) {
    this.#named = agentsFor(resolve, timeouts);
    this.#publicOnly = agentsFor(publicOnly(resolve), timeouts);
  }

  send(call: Call): Promise<Answer> {
    const { origin, path, method, headers, body = null, upgrade = null, isReadSlowly } = call;
    return new Promise((resolve, reject) => {
      const handler = new AnswerHandler(resolve, reject, isReadSlowly ? 0 : READ_AHEAD_BYTES);
      call.onAbandon(() => handler.abort());
      const { usual, slow } = call.isNamedHost ? this.#named : this.#publicOnly;
      (isReadSlowly ? slow : usual).dispatch({ origin, path, method, headers, body, upgrade }, handler);
    });
  }

  async close(): Promise<void> {
    const agents = [this.#named, this.#publicOnly].flatMap(({ usual, slow }) => [usual, slow]);
    await Promise.all(agents.map((agent) => agent.destroy()));
  }
}
