/** What counts as a song that was played: it started soon, and its sound never came later than it was needed. */
import { BYTES_PER_SECOND } from './schedule.ts';

const LONGEST_START_MS = 10_000;
/** A player holds this much sound back before it starts. */
const HELD_BACK_MS = 1000;

export class Player {
  /** From asking for the song, login included, to the head of the answer. */
  startedInMs: number | undefined;
  readonly #askedAt = performance.now();
  #dryAt = this.#askedAt + LONGEST_START_MS;

  /** Each of the three throws if the song has failed. */
  start(status: number): void {
    if (status !== 200) throw new Error(`stream refused (${status})`);
    this.check();
    this.startedInMs = performance.now() - this.#askedAt;
    this.#dryAt = performance.now() + HELD_BACK_MS;
  }

  receive(bytes: number): void {
    this.check();
    this.#dryAt += (1000 * bytes) / BYTES_PER_SECOND;
  }

  check(): void {
    if (performance.now() > this.#dryAt)
      throw new Error(this.startedInMs === undefined ? 'slow to start' : 'ran dry');
  }
}
