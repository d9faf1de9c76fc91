/** A bounded queue in front of the worker threads. Under overload it sheds the least urgent work first. */
import { AnonPassError } from '../../protocol/errors.ts';

/** Most urgent first. A `slow` job takes many times as long as a login. */
export const PRIORITIES = ['reup', 'login', 'other', 'slow'] as const;
export type Priority = (typeof PRIORITIES)[number];

export interface Limits {
  readonly running: number;
  readonly runningSlow: number;
  readonly waiting: number;
  /** A job that has not started after this long is refused, since its client is about to give up. */
  readonly waitMs: number;
}

interface Waiter {
  readonly start: () => void;
  readonly refuse: () => void;
}

const busy = (): AnonPassError =>
  new AnonPassError('unavailable', 'The server is busy. Try again in a moment.');

export class JobQueue {
  readonly #limits: Limits;
  readonly #lines: Record<Priority, Set<Waiter>> = {
    reup: new Set(),
    login: new Set(),
    other: new Set(),
    slow: new Set(),
  };
  #running = 0;
  #runningSlow = 0;

  constructor(limits: Limits) {
    this.#limits = limits;
  }

  get waiting(): number {
    return PRIORITIES.reduce((sum, priority) => sum + this.#lines[priority].size, 0);
  }

  /** Throws `unavailable` if the job is shed, in which case it has not run. */
  async run<T>(priority: Priority, job: () => Promise<T>): Promise<T> {
    if (this.#hasRoom(priority)) this.#count(priority, 1);
    else await this.#wait(priority);
    try {
      return await job();
    } finally {
      this.#count(priority, -1);
      this.#startNext();
    }
  }

  #hasRoom(priority: Priority): boolean {
    const { running, runningSlow } = this.#limits;
    return this.#running < running && (priority !== 'slow' || this.#runningSlow < runningSlow);
  }

  #count(priority: Priority, by: number): void {
    this.#running += by;
    if (priority === 'slow') this.#runningSlow += by;
  }

  #wait(priority: Priority): Promise<void> {
    if (this.waiting >= this.#limits.waiting && !this.#shedBelow(priority)) throw busy();
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        clearTimeout(timer);
        this.#lines[priority].delete(waiter);
      };
      const waiter: Waiter = {
        start: () => {
          leave();
          this.#count(priority, 1);
          resolve();
        },
        refuse: () => {
          leave();
          reject(busy());
        },
      };
      const timer = setTimeout(waiter.refuse, this.#limits.waitMs);
      this.#lines[priority].add(waiter);
    });
  }

  #shedBelow(priority: Priority): boolean {
    const lowest = PRIORITIES.slice(PRIORITIES.indexOf(priority) + 1).findLast(
      (p) => this.#lines[p].size > 0,
    );
    if (lowest) this.#first(lowest).refuse();
    return lowest !== undefined;
  }

  #startNext(): void {
    const next = PRIORITIES.find((priority) => this.#lines[priority].size > 0 && this.#hasRoom(priority));
    if (next) this.#first(next).start();
  }

  #first(priority: Priority): Waiter {
    return this.#lines[priority].values().next().value!;
  }
}
