/**
 * What a gateway can say about abuse: references to sessions, which `anonpass ban` takes. A reference is the
 * `key.idx.tok` of a ticket. It names no reader, and no record here holds an address or a URL.
 */
import { LRUCache } from 'lru-cache';
import type { Store } from '../../protocol/store.ts';
import type { Session } from './session.ts';

export type LimitName = 'requests' | 'parallel' | 'bytes';

export interface Sighting {
  readonly reference: string;
  /** The site's name. */
  readonly site: string;
  /** The start of the minute, in unix milliseconds. */
  readonly minuteMs: number;
}

export interface LimitReport extends Sighting {
  readonly limit: LimitName;
}

interface NamedSite {
  readonly id: string;
  readonly name: string;
}

const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;
const REPORTS = 'limit-report:1:';
const VISITS = 'visit:1:';

export interface RecorderOptions {
  readonly store: Pick<Store, 'commit'>;
  readonly now: () => number;
  /** For how many hours each kind of record is kept. With 0 none is written. */
  readonly keep: { readonly limitReportHours: number; readonly accessHours: number };
}

export class Recorder {
  readonly #options: RecorderOptions;
  /** Spares the store all but the first write of each minute. */
  readonly #written = new LRUCache<string, number>({ max: 20_000 });

  constructor(options: RecorderOptions) {
    this.#options = options;
  }

  /** A purchase has no reference, and leaves no record. */
  limitTripped({ binding, reference }: Session, site: NamedSite, limit: LimitName): void {
    const hours = this.#options.keep.limitReportHours;
    if (hours === 0 || reference === undefined) return;
    const report: LimitReport = { ...this.#sighting(reference, site), limit };
    this.#write(`${REPORTS}${binding}:${limit}`, report, hours);
  }

  visited({ binding, reference }: Session, site: NamedSite): void {
    const hours = this.#options.keep.accessHours;
    if (hours === 0 || reference === undefined) return;
    const sighting = this.#sighting(reference, site);
    this.#write(`${VISITS}${sighting.minuteMs}:${binding}:${site.id}`, sighting, hours);
  }

  #sighting(reference: string, { name }: NamedSite): Sighting {
    return { reference, site: name, minuteMs: Math.floor(this.#options.now() / MINUTE_MS) * MINUTE_MS };
  }

  #write(key: string, record: Sighting, hours: number): void {
    if (this.#written.get(key) === record.minuteMs) return;
    this.#written.set(key, record.minuteMs);
    const put = [{ key, value: JSON.stringify(record), ttlMs: Math.ceil(hours * HOUR_MS) }];
    this.#options.store.commit({ put }).catch(() => this.#written.delete(key));
  }
}

async function collect<T extends Sighting>(
  store: Pick<Store, 'scan'>,
  prefix: string,
  wanted: (record: T) => boolean,
): Promise<T[]> {
  const records: T[] = [];
  for await (const { value } of store.scan(prefix)) {
    const record = JSON.parse(value) as T;
    if (wanted(record)) records.push(record);
  }
  return records.sort((a, b) => a.minuteMs - b.minuteMs);
}

/** The sessions that tripped a limit, oldest first. */
export function limitReports(store: Pick<Store, 'scan'>): Promise<LimitReport[]> {
  return collect(store, REPORTS, () => true);
}

/** From the access record: one entry for each session and minute in which it asked `site` (its name) for something. */
export function visits(
  store: Pick<Store, 'scan'>,
  site: string,
  fromMs: number,
  toMs: number,
): Promise<Sighting[]> {
  return collect(
    store,
    VISITS,
    (visit) =>
      visit.site.toLowerCase() === site.toLowerCase() &&
      visit.minuteMs + MINUTE_MS > fromMs &&
      visit.minuteMs <= toMs,
  );
}
