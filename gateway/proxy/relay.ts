/** Copies an answer to a reader no faster than the reader, the session's allowance and the site's pace permit. */
import type { Writable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { isPublic } from '../access/paths.ts';
import type { Site } from '../access/site.ts';
import type { Services } from '../services.ts';
import type { Allowance } from '../sessions/allowance.ts';
import type { Session } from '../sessions/session.ts';

export class Meter {
  /** The most to send in one piece: at most a second's worth, so that a paced stream wakes about once a second. */
  readonly pieceBytes: number = Infinity;
  readonly #services: Services;
  readonly #site: Site;
  readonly #session: Session | undefined;
  readonly #pace: Allowance | undefined;

  constructor(services: Services, site: Site, session: Session | undefined, target: string) {
    this.#services = services;
    this.#site = site;
    this.#session = session;
    if (session === undefined) return;
    const pace = site.pace && !isPublic(site.pace.exceptPaths, target) ? site.pace : undefined;
    this.#pace = pace && session.allowance(`pace:${site.id}`, pace);
    const { burst, perSecond } = pace ?? services.settings.limits.bytes;
    this.pieceBytes = Math.ceil(Math.min(perSecond, burst / 2));
  }

  /** Books the bytes, and says how long to wait before sending them. */
  book(bytes: number): number {
    const { settings, recorder } = this.#services;
    if (this.#session === undefined) return 0;
    const overMs = this.#session.allowance('bytes', settings.limits.bytes).spend(bytes);
    if (overMs > 0) recorder.limitTripped(this.#session, this.#site, 'bytes');
    return Math.max(overMs, this.#pace?.spend(bytes) ?? 0);
  }

  count(bytes: number): void {
    this.#services.metrics.bytes.inc({ site: this.#site.name }, bytes);
  }
}

function drained(sink: Writable): Promise<void> {
  return new Promise((resolve) => {
    const done = (): void => {
      sink.off('drain', done).off('close', done);
      resolve();
    };
    sink.on('drain', done).on('close', done);
  });
}

/**
 * Calls `begin` before each write, so that the head of an answer can wait until there is a body to follow it.
 * Leaves `sink` open, and rejects if `source` fails.
 */
export async function relay(
  source: AsyncIterable<Buffer> | Iterable<Buffer>,
  sink: Writable,
  meter: Meter,
  begin?: () => void,
): Promise<void> {
  for await (const chunk of source) {
    for (let start = 0; start < chunk.length; start += meter.pieceBytes) {
      const piece = chunk.subarray(start, start + meter.pieceBytes);
      const waitMs = meter.book(piece.length);
      if (waitMs > 0) await sleep(waitMs, undefined, { ref: false });
      if (sink.destroyed) return;
      begin?.();
      meter.count(piece.length);
      if (!sink.write(piece)) await drained(sink);
    }
  }
}
