/** Browsers stop a background that only waits on timers, and re-ups would stop with it. */
import browser from 'webextension-polyfill';

/** Both browsers allow 30 seconds without a call to an extension API. */
const BEAT_MS = 5_000;
const REVIVAL = 'revival';
export const MAINTENANCE = 'maintenance';

export class Wakefulness {
  readonly #beat: () => void;
  #timer: ReturnType<typeof setInterval> | undefined;
  #awake: boolean | undefined;

  /** `beat` has to call an extension API. */
  constructor(beat: () => void) {
    this.#beat = beat;
  }

  async set(awake: boolean): Promise<void> {
    if (awake === this.#awake) return;
    this.#awake = awake;
    clearInterval(this.#timer);
    if (awake) this.#timer = setInterval(this.#beat, BEAT_MS);
    // The alarm starts a background that was killed all the same.
    await (awake ? browser.alarms.create(REVIVAL, { periodInMinutes: 0.5 }) : browser.alarms.clear(REVIVAL));
  }
}

export async function scheduleMaintenance(): Promise<void> {
  if (!(await browser.alarms.get(MAINTENANCE)))
    await browser.alarms.create(MAINTENANCE, { periodInMinutes: 5 });
}
