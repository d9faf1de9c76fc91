/** The sessions that a gateway has admitted, in the store that its processes share. */
import { AnonPassError } from '../../protocol/errors.ts';
import type { TicketClaims } from '../../protocol/tickets.ts';
import type { Purchase } from '../credits/purchases.ts';
import type { GatewayStore } from '../options.ts';

export interface Admitted {
  /** When the session ends unless it is extended, in unix milliseconds. */
  readonly expiresMs: number;
  /** `key.idx.tok` of its latest ticket: what a ban takes. It does not say whose session this is. */
  readonly reference?: string;
  /** How far ahead the server may have signed tickets that the gateway has not seen yet. */
  readonly horizonMs?: number;
  /** Present, in place of those two, if this is a bought article. */
  readonly purchase?: Purchase;
}

const ENDED = 'ended';
const EPOCHS_PER_SEAT = 2n ** 48n;

/** The first character is the group: 64 of them spread over a cluster, and still make a sweep a few calls. */
const keyOf = (binding: string): string => `session:1:{${binding[0]}}${binding}`;

function parse(stored: string | undefined): Admitted | undefined {
  return stored === undefined || stored === ENDED ? undefined : (JSON.parse(stored) as Admitted);
}

/** `nbf` is the start of the epoch in `idx`, so a ticket shows how long an epoch is. */
function epochMs({ idx, nbf, exp }: TicketClaims): number {
  const epoch = Number(BigInt(idx) % EPOCHS_PER_SEAT);
  return 1000 * Math.min(exp - nbf, Math.ceil(nbf / Math.max(epoch, 1)));
}

export class SessionTable {
  readonly #store: GatewayStore;
  readonly #now: () => number;

  constructor(store: GatewayStore, now: () => number) {
    this.#store = store;
    this.#now = now;
  }

  async find(binding: string): Promise<Admitted | undefined> {
    return this.#ifCurrent(await this.#store.get(keyOf(binding)));
  }

  /** The bindings must start with the same character. */
  async findMany(bindings: readonly string[]): Promise<(Admitted | undefined)[]> {
    return (await this.#store.getMany(bindings.map(keyOf))).map((stored) => this.#ifCurrent(stored));
  }

  /** Opens or extends the session of a verified ticket. Throws `too_early`, or `bad_ticket` if it was ended. */
  async admit(claims: TicketClaims, maxEpochs: number): Promise<Admitted> {
    const next: Admitted = {
      expiresMs: claims.exp * 1000,
      reference: `${claims.key}.${claims.idx}.${claims.tok}`,
      horizonMs: (maxEpochs + 1) * epochMs(claims),
    };
    const admitted = await this.update(claims.sub, (held) => {
      if (claims.nbf * 1000 > Math.max(this.#now(), held?.expiresMs ?? 0)) {
        throw new AnonPassError('too_early', 'The ticket is for a time that has not begun.');
      }
      return held !== undefined && held.expiresMs >= next.expiresMs ? held : next;
    });
    return admitted!;
  }

  /** `change` runs again if another write gets in first. It returns what it was given to change nothing. */
  async update(
    binding: string,
    change: (held: Admitted | undefined) => Admitted | undefined,
  ): Promise<Admitted | undefined> {
    const key = keyOf(binding);
    for (;;) {
      const stored = await this.#store.get(key);
      if (stored === ENDED) throw new AnonPassError('bad_ticket', 'This session was ended. Start a new one.');
      const held = this.#ifCurrent(stored);
      const next = change(held);
      if (next === undefined || next === held) return held;
      const put = [{ key, value: JSON.stringify(next), ttlMs: this.#timeLeft(next) }];
      if (await this.#store.commit({ expect: [{ key, value: stored }], put })) return next;
    }
  }

  /** Leaves a mark that outlasts every ticket of the session, so that none can revive it. */
  async end(binding: string): Promise<void> {
    const key = keyOf(binding);
    const held = parse(await this.#store.get(key));
    if (held === undefined) return;
    await this.#store.commit({
      put: [{ key, value: ENDED, ttlMs: this.#timeLeft(held) + (held.horizonMs ?? 0) }],
    });
  }

  #timeLeft({ expiresMs }: Admitted): number {
    return Math.max(1, Math.ceil(expiresMs - this.#now()));
  }

  #ifCurrent(stored: string | undefined): Admitted | undefined {
    const held = parse(stored);
    return held !== undefined && held.expiresMs > this.#now() ? held : undefined;
  }
}
