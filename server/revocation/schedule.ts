/** Which version of the list is in force when: one record of the store, and one server's copy of it. */
import { epochAt, epochStartMs, periodEndMs, type Period } from '../../protocol/epochs.ts';
import { AnonPassError } from '../../protocol/errors.ts';
import { readHeads, type ListHead } from '../../protocol/revocation/heads.ts';
import type { Base } from '../base.ts';
import { parseRecord } from '../records.ts';
import type { ServerSettings } from '../settings.ts';
import { parseRevision, type Revision } from './ledger.ts';
import { KEYS } from './store-keys.ts';

export interface ScheduleRecord {
  /** Signed, and oldest first. */
  readonly heads: readonly string[];
  readonly announcedAt: number;
  /** What the newest version was made from. */
  readonly basis: string;
  readonly skippedSisters: readonly string[];
}

export function basisOf({ revision }: Revision, { revocation }: ServerSettings): string {
  return [revision, revocation.mode, ...revocation.sisters].join(' ');
}

export function revisionIn(basis: string): number {
  return Number.parseInt(basis);
}

/**
 * When a version that is announced now can come into force. A ticket cannot be recalled, so that is after the
 * last epoch that one can reach, and one epoch more, in which the other servers hear of it.
 */
export function earliestStartMs(keys: readonly Period[], maxEpochs: number, nowMs: number): number {
  const limits = keys.map((key) => {
    const epoch = epochAt(nowMs, key.epochSeconds) + maxEpochs + 1;
    return epoch > key.firstEpoch ? Math.min(epochStartMs(epoch, key.epochSeconds), periodEndMs(key)) : 0;
  });
  return Math.max(Math.ceil(nowMs / 1000) * 1000, ...limits);
}

export interface ScheduleView {
  /** The record as it is stored. It is behind `record` if the store has lost data. */
  readonly stored: string | undefined;
  readonly record: ScheduleRecord | undefined;
  readonly heads: readonly ListHead[];
  /** The ledger and the settings as they are now. */
  readonly basis: string;
  readonly rolledBack: boolean;
  readonly readAt: number;
}

const newestOf = (heads: readonly ListHead[]): number => heads.at(-1)?.version ?? 0;

export class Schedule {
  view: ScheduleView = {
    stored: undefined,
    record: undefined,
    heads: [],
    basis: '',
    rolledBack: false,
    readAt: 0,
  };
  readonly #base: Base;
  #reading: Promise<ScheduleView> | undefined;

  constructor(base: Base) {
    this.#base = base;
  }

  /** Callers share one read. */
  refresh(): Promise<ScheduleView> {
    return (this.#reading ??= this.#read().finally(() => (this.#reading = undefined)));
  }

  /** Heads that no later announcement can change for the epochs up to `lastEpoch`. It rarely needs the store. */
  async settledUpTo(lastEpoch: number, epochSeconds: number): Promise<readonly ListHead[]> {
    // Half an epoch allows for the announcer's clock and for the time that its write took.
    const settled = (): boolean =>
      lastEpoch <=
      epochAt(this.view.readAt - epochSeconds * 500, epochSeconds) + this.#base.settings.maxEpochs;
    // The first read may be one that began too long ago.
    for (let reads = 0; reads < 2 && !settled(); reads++) await this.refresh();
    if (settled()) return this.view.heads;
    throw new AnonPassError('unavailable', 'The server cannot tell which version of the list is in force.');
  }

  /** Asks the store before it gives up, since another server may just have announced it. */
  async find(wanted: (head: ListHead) => boolean): Promise<ListHead | undefined> {
    return this.view.heads.find(wanted) ?? (await this.refresh()).heads.find(wanted);
  }

  async #read(): Promise<ScheduleView> {
    const { store, settings, clock } = this.#base;
    const readAt = clock();
    const [stored, counter] = await store.getMany([KEYS.schedule, KEYS.revision]);
    const basis = basisOf(parseRevision(counter), settings);
    if (stored === this.view.stored) return (this.view = { ...this.view, basis, readAt });
    const record = parseRecord<ScheduleRecord>(stored);
    const heads = readHeads(record?.heads ?? []);
    // Credentials carry the numbers of the lost versions, so those must never name another list.
    const rolledBack = newestOf(heads) < newestOf(this.view.heads);
    return (this.view = {
      ...(rolledBack ? this.view : { record, heads }),
      stored,
      basis,
      rolledBack,
      readAt,
    });
  }
}
