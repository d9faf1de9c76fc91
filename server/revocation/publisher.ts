/** Announces a new version when the ledger has changed. Every server tries, and the store lets one succeed. */
import { LIST_PARTS, type ListPart } from '../../protocol/revocation/http.ts';
import type { Change } from '../../protocol/store.ts';
import type { Base } from '../base.ts';
import { SUBSCRIPTION_SERIES, type Keyring } from '../keys/keyring.ts';
import { encodeRecord } from '../records.ts';
import { jobModule, type WorkerPool } from '../workers/pool.ts';
import type { Composed, Draft } from './compose.ts';
import type { HandleKey } from './handles.ts';
import { earliestStartMs, type Schedule, type ScheduleRecord, type ScheduleView } from './schedule.ts';
import { KEYS } from './store-keys.ts';

const COMPOSER = jobModule<typeof import('./compose.ts')>('#built/server/revocation/compose.js');

export interface Publishing extends Base {
  readonly keyring: Keyring;
  readonly handleKey: HandleKey;
  readonly schedule: Schedule;
  readonly builder: WorkerPool;
}

function startMs({ keyring, settings, clock }: Publishing): number {
  return earliestStartMs(keyring.keysOf(SUBSCRIPTION_SERIES), settings.maxEpochs, clock());
}

function isDue(publishing: Publishing, { record, heads, basis, rolledBack }: ScheduleView): boolean {
  if (!record) return true;
  if (startMs(publishing) <= heads.at(-1)!.from * 1000) return false;
  const rested =
    publishing.clock() >= record.announcedAt + publishing.settings.revocation.intervalSeconds * 1000;
  return rolledBack || (record.basis !== basis && rested);
}

/** The revision was read before this, so a change that the scan misses is left for the next version. */
async function readDraft({ store, settings, clock }: Base, { heads }: ScheduleView): Promise<Draft> {
  const { mode, sisters } = settings.revocation;
  const newest = heads.at(-1);
  const part = async (name: ListPart): Promise<string | undefined> =>
    newest && store.get(KEYS.part(newest.digest, name));
  const [entries, polynomial] = [await part('entries'), await part('polynomial')];
  const subscribers: string[] = [];
  for await (const { value } of store.scan(KEYS.subscriber(''))) subscribers.push(value);
  return {
    version: (newest?.version ?? 0) + 1,
    mode,
    nowMs: clock(),
    subscribers,
    roster: await store.get(KEYS.roster),
    bans: await store.get(KEYS.bans),
    sisters: await Promise.all(
      sisters.map(async (origin) => ({ origin, record: await store.get(KEYS.sister(origin)) })),
    ),
    previous: entries === undefined || polynomial === undefined ? undefined : { entries, polynomial },
  };
}

async function announcement(
  publishing: Publishing,
  { record, heads, basis }: ScheduleView,
  { version, mode }: Draft,
  { next, skippedSisters }: Composed,
): Promise<Change> {
  const saved = (schedule: ScheduleRecord): { key: string; value: string } => ({
    key: KEYS.schedule,
    value: encodeRecord(schedule),
  });
  if (!next) return { put: [saved({ ...record!, basis, skippedSisters })] };

  const { digest, handles, bans, parts } = next;
  // No ticket is out before the first version, and the first real change need not wait behind it.
  const [from, announcedAt] = record ? [startMs(publishing) / 1000, publishing.clock()] : [0, 0];
  const head = await publishing.handleKey.sign({ version, from, mode, digest, handles, bans });
  // A version is kept for an epoch past its end, for a server whose clock is behind.
  const longAgo = announcedAt / 1000 - publishing.settings.epochSeconds;
  const spent = heads.filter((_, i) => (heads[i + 1]?.from ?? Infinity) <= longAgo);
  return {
    put: [
      saved({
        heads: [...(record?.heads.slice(spent.length) ?? []), head],
        announcedAt,
        basis,
        skippedSisters,
      }),
      ...Object.entries(parts).map(([name, value]) => ({ key: KEYS.part(digest, name as ListPart), value })),
    ],
    remove: spent.flatMap((old) => LIST_PARTS.map((name) => KEYS.part(old.digest, name))),
  };
}

export async function publishIfDue(publishing: Publishing): Promise<void> {
  const { schedule, builder, store } = publishing;
  const view = await schedule.refresh();
  if (!isDue(publishing, view)) return;
  const draft = await readDraft(publishing, view);
  const change = await announcement(
    publishing,
    view,
    draft,
    await builder.run('slow', COMPOSER, 'compose', draft),
  );
  await store.commit({ ...change, expect: [{ key: KEYS.schedule, value: view.stored }], durable: true });
  await schedule.refresh();
}
