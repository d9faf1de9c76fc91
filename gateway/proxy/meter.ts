/** Counts one answer against the session's allowance and the site's pace. */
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
    this.#services.metrics.countBytes(this.#site.name, bytes);
  }
}
