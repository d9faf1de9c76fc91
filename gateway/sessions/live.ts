/**
 * The sessions that this process is serving. Every request is checked against the store; for answers that are
 * already in flight, one timer looks for sessions that have run out or that another process has ended.
 */
import type { AllowanceServices } from './allowance.ts';
import { Session } from './session.ts';
import type { Admitted, SessionTable } from './table.ts';

const SWEEP_MS = 1000;
/** How long past its known end a session waits for a silent store to say that it was extended. */
const GRACE_MS = 500;

export class LiveSessions {
  readonly #sessions = new Map<string, Session>();
  readonly #table: SessionTable;
  readonly #services: AllowanceServices;
  #timer: NodeJS.Timeout | undefined;
  #sweepAtMs = Infinity;

  constructor(table: SessionTable, services: AllowanceServices) {
    this.#table = table;
    this.#services = services;
  }

  get size(): number {
    return this.#sessions.size;
  }

  /** Rejects if the store cannot be read. */
  async find(binding: string): Promise<Session | undefined> {
    const admitted = await this.#table.find(binding);
    if (admitted === undefined) return undefined;
    let session = this.#sessions.get(binding);
    if (session === undefined) {
      session = new Session(binding, this.#services);
      this.#sessions.set(binding, session);
    }
    session.renew(admitted);
    this.#sweepBy(session.expiresMs);
    return session;
  }

  /** An extension at this process holds even if the store is slow when the old expiry comes. */
  renew(binding: string, admitted: Admitted): void {
    this.#sessions.get(binding)?.renew(admitted);
  }

  close(binding: string): void {
    this.#sessions.get(binding)?.close();
    this.#sessions.delete(binding);
  }

  closeAll(): void {
    clearTimeout(this.#timer);
    for (const binding of this.#sessions.keys()) this.close(binding);
  }

  #sweepBy(timeMs: number): void {
    const nowMs = this.#services.now();
    const atMs = Math.min(timeMs, nowMs + SWEEP_MS);
    if (atMs >= this.#sweepAtMs) return;
    clearTimeout(this.#timer);
    this.#sweepAtMs = atMs;
    this.#timer = setTimeout(() => this.#sweep(), atMs - nowMs).unref();
  }

  #sweep(): void {
    const nowMs = this.#services.now();
    const groups = new Map<string, Session[]>();
    let nextMs = Infinity;
    for (const session of this.#sessions.values()) {
      const isDue = session.expiresMs <= nowMs;
      nextMs = Math.min(nextMs, isDue ? nowMs + GRACE_MS : session.expiresMs);
      if (!isDue && !session.isConnected) continue;
      const group = groups.get(session.binding[0]!);
      if (group === undefined) groups.set(session.binding[0]!, [session]);
      else group.push(session);
    }
    for (const group of groups.values()) void this.#check(group);
    this.#sweepAtMs = Infinity;
    if (this.#sessions.size > 0) this.#sweepBy(nextMs);
  }

  async #check(sessions: readonly Session[]): Promise<void> {
    const known = sessions.map(({ expiresMs }) => expiresMs);
    const found = await this.#readInTime(sessions.map(({ binding }) => binding));
    sessions.forEach((session, i) => {
      const admitted = found?.[i];
      if (admitted !== undefined) return session.renew(admitted);
      const wasRenewedMeanwhile = session.expiresMs > known[i]!;
      const isOver = found !== undefined || session.expiresMs <= this.#services.now();
      if (isOver && !wasRenewedMeanwhile && this.#sessions.get(session.binding) === session) {
        this.close(session.binding);
      }
    });
  }

  #readInTime(bindings: string[]): Promise<(Admitted | undefined)[] | undefined> {
    return new Promise((resolve) => {
      // After a busy spell the store's answer may be waiting to be read, and `setImmediate` lets it in first.
      const timer = setTimeout(() => setImmediate(resolve, undefined), GRACE_MS).unref();
      void this.#table
        .findMany(bindings)
        .then(resolve, () => resolve(undefined))
        .finally(() => clearTimeout(timer));
    });
  }
}
