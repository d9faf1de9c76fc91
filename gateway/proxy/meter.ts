/** Counts one answer against the session's allowance and the site's pace. */
import { isPublic } from '../access/paths.ts';
import type { Site } from '../access/site.ts';
import type { Services } from '../services.ts';
import type { Allowance } from '../sessions/allowance.ts';
import type { Session } from '../sessions/session.ts';

/** A write costs much the same whatever its size, so a paced stream gets this many seconds' worth at a time. */
const PACED_PIECE_SECONDS = 4;

export class Meter {
  /** The most to send in one piece. It is at most half a burst, so that a player always has the other half in hand. */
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
    this.pieceBytes = Math.ceil(Math.min(perSecond * (pace ? PACED_PIECE_SECONDS : 1), burst / 2));
  }

  /** Books the bytes, and says how long to wait before sending them. */
  book(bytes: number): number {
    const { settings, recorder } = this.#services;
    if (this.#session === undefined) return 0;
    const overMs = this.#session.allowance('bytes', settings.limits.bytes).spend(bytes);
    if (overMs > 0) recorder.limitTripped(this.#session, this.#site, 'bytes');
    return Math.max(overMs, this.#pace?.spend(bytes) ?? 0);
  }

  /** How long until the site's pace has room for so many bytes. It books nothing. */
  untilRoomFor(bytes: number): number {
    return this.#pace?.waitMs(bytes) ?? 0;
  }

  count(bytes: number): void {
    this.#services.metrics.countBytes(this.#site.name, bytes);
  }
}
