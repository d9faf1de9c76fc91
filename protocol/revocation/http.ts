/** The calls and limits of a revocable service. */
import * as z from 'zod/mini';
import { Bytes } from '../http.ts';

export const MAX_HANDLES = 250_000;
export const MAX_BANS = 1000;

/** A refresh against the longest list takes about 200 KB. */
export const MAX_REFRESH_BYTES = 256 * 1024;
/** The longest list takes about 12.5 MB, and no longer delta is published. */
export const MAX_PART_BYTES = 16 * 1024 * 1024;

export const REFRESH_PATH = '/anonpass/v1/refresh';

export const LIST_PARTS = ['entries', 'polynomial', 'delta'] as const;
export type ListPart = (typeof LIST_PARTS)[number];

/** A list is named by its digest, so any cache may keep it for good. */
export function listPath(digest: string, part: string): string {
  return `/anonpass/v1/lists/${digest}/${part}`;
}

export const PartAnswer = z.object({ data: Bytes });
export const RefreshAnswer = z.object({ signature: Bytes });
