import type { Readable } from 'node:stream';
import type { Route, SiteDirectory } from '../sites/index.ts';

export type HeaderMap = Record<string, string | string[] | undefined>;

export interface Exchange {
  readonly directory: SiteDirectory;
  readonly route: Route;
  /** The reader's request. `target` is its path and query. */
  readonly request: { readonly method: string; readonly target: string; readonly headers: HeaderMap };
  readonly response: { readonly status: number; readonly headers: HeaderMap; readonly body: Readable };
}

export interface Rewritten {
  readonly headers: HeaderMap;
  /** The upstream's own stream, if its bytes pass untouched. Destroying it destroys the upstream's. */
  readonly body: Readable;
}

/** The upstream's body is not what its headers say, or is past a limit. The message can be shown to a reader. */
export class BadBodyError extends Error {}

export async function rewriteResponse({ response }: Exchange): Promise<Rewritten> {
  return { headers: response.headers, body: response.body };
}
