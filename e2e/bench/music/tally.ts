/** Plays songs at their times, and counts what becomes of them. */
import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Player } from './player.ts';

export interface Run {
  /** Unix milliseconds, at the start of an epoch. */
  readonly startMs: number;
  /** Aborts when the run ends. */
  readonly signal: AbortSignal;
}

export interface Song {
  readonly startMs: number;
  play(player: Player, run: Run): Promise<void>;
}

export class Tally {
  finished = 0;
  failed = 0;
  /** From the start of the run. */
  firstFailureMs = Infinity;
  readonly startTimes: number[] = [];
  readonly #reasons = new Map<string, number>();
  readonly #players = new Set<Player>();
  readonly #stop = new AbortController();
  readonly #run: Run;
  readonly #playing: Promise<unknown>;

  constructor(songs: readonly Song[], startMs: number) {
    setMaxListeners(0, this.#stop.signal);
    this.#run = { startMs, signal: this.#stop.signal };
    this.#playing = Promise.all(songs.map((song) => this.#play(song)));
  }

  get streaming(): number {
    return this.#players.size;
  }

  /** The reasons for the failures, in brackets, if there are any. */
  get why(): string {
    const reasons = [...this.#reasons].map(([reason, count]) => `${count} ${reason}`);
    return reasons.length > 0 ? ` (${reasons.join(', ')})` : '';
  }

  /** A song that is still playing has failed only if it has run dry. Nothing is counted after this. */
  judge(): void {
    for (const player of this.#players) {
      try {
        player.check();
      } catch (error) {
        this.#fail(error);
      }
    }
    this.#players.clear();
  }

  async stop(): Promise<void> {
    this.#stop.abort();
    await this.#playing;
  }

  async #play(song: Song): Promise<void> {
    await sleep(this.#run.startMs + song.startMs - Date.now());
    const player = new Player();
    this.#players.add(player);
    try {
      await song.play(player, this.#run);
      if (this.#players.delete(player)) this.finished++;
    } catch (error) {
      if (this.#players.delete(player) && !this.#run.signal.aborted) this.#fail(error);
    }
    if (player.startedInMs !== undefined) this.startTimes.push(player.startedInMs);
  }

  #fail(error: unknown): void {
    const { message } = error as Error;
    this.failed++;
    this.firstFailureMs = Math.min(this.firstFailureMs, Date.now() - this.#run.startMs);
    this.#reasons.set(message, (this.#reasons.get(message) ?? 0) + 1);
  }
}
