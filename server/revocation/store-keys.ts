import type { ListPart } from '../../protocol/revocation/http.ts';

/** One group, so that a change and its revision, or a version and its parts, are written in one step. */
const PREFIX = 'server:revocation1:{lists}:';

export const KEYS = {
  handleKey: `${PREFIX}handle-key`,
  revision: `${PREFIX}revision`,
  bans: `${PREFIX}bans`,
  roster: `${PREFIX}roster`,
  schedule: `${PREFIX}schedule`,
  /** Named by the subscriber's first handle. */
  subscriber: (handle: string): string => `${PREFIX}subscriber:${handle}`,
  sister: (origin: string): string => `${PREFIX}sister:${origin}`,
  part: (digest: string, part: ListPart): string => `${PREFIX}${part}:${digest}`,
} as const;
