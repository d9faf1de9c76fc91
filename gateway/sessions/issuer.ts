/** What the gateway knows of its server: a recent copy of the descriptor, and so the keys that sign tickets. */
import { parseDescriptor, type Descriptor } from '../../protocol/descriptor.ts';
import { AnonPassError } from '../../protocol/errors.ts';
import { ticketVerifier, type Claims, type TicketVerifier } from './tickets.ts';

/** However many readers or forged tickets arrive, the server is asked at most this often. */
const MIN_INTERVAL_MS = 1000;
const REFRESH_MS = 30_000;
/** A key that the server has withdrawn is not trusted for longer than this, even if the server is out of reach. */
const MAX_AGE_MS = 3_600_000;

interface Copy {
  readonly descriptor: Descriptor;
  readonly verify: TicketVerifier;
  readonly fetchedMs: number;
}

export interface IssuerOptions {
  readonly origin: string;
  readonly load: () => Promise<unknown>;
  readonly now: () => number;
  readonly onError: (error: unknown) => void;
}

export class Issuer {
  readonly #options: IssuerOptions;
  #copy: Copy | undefined;
  #loading: Promise<void> | undefined;
  #askedMs = -Infinity;

  constructor(options: IssuerOptions) {
    this.#options = options;
  }

  /** Throws `unavailable` if the server has not been heard from. */
  async descriptor(): Promise<Descriptor> {
    await this.#refresh();
    return (await this.#usableCopy()).descriptor;
  }

  async verify(ticket: string): Promise<{ claims: Claims; maxEpochs: number }> {
    const under = ({ verify, descriptor }: Copy): { claims: Claims; maxEpochs: number } => ({
      claims: verify(ticket, this.#options.now()),
      maxEpochs: descriptor.maxEpochs,
    });
    const copy = await this.#usableCopy();
    try {
      return under(copy);
    } catch (error) {
      // The ticket may be under a key that is newer than the copy.
      await this.#refresh();
      if (this.#copy === copy) throw error;
      return under(this.#copy!);
    }
  }

  async #usableCopy(): Promise<Copy> {
    if (this.#ageMs() > MAX_AGE_MS) await this.#refresh();
    else if (this.#ageMs() > REFRESH_MS) void this.#refresh();
    if (this.#ageMs() > MAX_AGE_MS) {
      throw new AnonPassError('unavailable', "The gateway cannot reach the service's server.");
    }
    return this.#copy!;
  }

  #ageMs(): number {
    return this.#options.now() - (this.#copy?.fetchedMs ?? -Infinity);
  }

  async #refresh(): Promise<void> {
    const nowMs = this.#options.now();
    if (this.#copy === undefined || Math.abs(nowMs - this.#askedMs) >= MIN_INTERVAL_MS) {
      this.#askedMs = nowMs;
      this.#loading ??= this.#load().finally(() => (this.#loading = undefined));
    }
    await this.#loading;
  }

  async #load(): Promise<void> {
    const { origin, load, now, onError } = this.#options;
    try {
      const descriptor = parseDescriptor(await load());
      this.#copy = { descriptor, verify: ticketVerifier(origin, descriptor.ticketKeys), fetchedMs: now() };
    } catch (error) {
      onError(error);
    }
  }
}
