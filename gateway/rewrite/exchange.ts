import type { Readable } from 'node:stream';
import type { Route, SiteDirectory } from '../sites/index.ts';

/** Names are in lower case. */
export type HeaderMap = Record<string, string | string[] | undefined>;

export interface Exchange {
  readonly directory: SiteDirectory;
  readonly route: Route;
  /** The reader's request. `target` is its path and query. */
  readonly request: { readonly method: string; readonly target: string; readonly headers: HeaderMap };
  readonly response: { readonly status: number; readonly headers: HeaderMap; readonly body: Readable };
}

/** A header's values as one list, which is empty text if there are none. */
export function headerText(headers: HeaderMap, name: string): string {
  const value = headers[name] ?? '';
  return typeof value === 'string' ? value : value.join(', ');
}
