/** Where the list stands, for the operator. Times are unix milliseconds. */
import * as z from 'zod';
import { periodEndMs } from '../../protocol/epochs.ts';
import { readHeads } from '../../protocol/revocation/heads.ts';
import { KEY_KIND } from '../../wasm-crypto/index.ts';
import type { Base } from '../base.ts';
import { parseRecord } from '../records.ts';
import { parseRevision, type BansRecord } from './ledger.ts';
import { unexpiredKeys } from './references.ts';
import { basisOf, earliestStartMs, type ScheduleRecord } from './schedule.ts';
import { KEYS } from './store-keys.ts';

export const RevocationStatus = z.object({
  mode: z.enum(['deny', 'allow']),
  versions: z
    .array(z.object({ version: z.int(), from: z.int(), handles: z.int(), bans: z.int() }))
    .describe('The version in force, and those announced.'),
  unannounced: z.boolean().describe('Some change is in no version yet.'),
  inForceBy: z.int().describe('About when every change so far is in force, if a server is running.'),
  bans: z.array(z.object({ reference: z.string(), until: z.int() })),
  skippedSisters: z.array(z.string()).describe('Sisters whose lists do not fit, or are of the other mode.'),
});
export type RevocationStatus = z.infer<typeof RevocationStatus>;

export async function readStatus(base: Base): Promise<RevocationStatus> {
  const { store, settings } = base;
  const [stored, counter, banned] = await store.getMany([KEYS.schedule, KEYS.revision, KEYS.bans]);
  const keys = await unexpiredKeys(base);
  const now = base.clock();
  const schedule = parseRecord<ScheduleRecord>(stored);
  const versions = readHeads(schedule?.heads ?? [])
    .map(({ version, from, handles, bans }) => ({ version, from: from * 1000, handles, bans }))
    .filter((_, i, all) => now < (all[i + 1]?.from ?? Infinity));
  const unannounced = schedule?.basis !== basisOf(parseRevision(counter), settings);
  const announceAt = Math.max(now, (schedule?.announcedAt ?? 0) + settings.revocation.intervalSeconds * 1000);
  const listed = unannounced ? earliestStartMs(keys, settings.maxEpochs, announceAt) : versions.at(-1)!.from;
  // Nothing can be taken back under a key from before the service was revocable.
  const plainKeys = keys.filter(({ kind }) => kind === KEY_KIND.subscription);
  return {
    mode: settings.revocation.mode,
    versions,
    unannounced,
    inForceBy: Math.max(listed, ...plainKeys.map(periodEndMs)),
    bans: parseRecord<BansRecord>(banned)?.bans.filter(({ until }) => now < until) ?? [],
    skippedSisters: [...(schedule?.skippedSisters ?? [])],
  };
}
