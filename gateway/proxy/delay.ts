/** Waits that end together, so that thousands of paced streams wake the process a few times a second. */
import { setTimeout as sleep } from 'node:timers/promises';

const STEP_MS = 100;
/** An allowance saves up the time by which a wait ran over, but a small one has no room for a whole step. */
const LEAST_ROUNDED_MS = 5 * STEP_MS;

const steps = new Map<number, Promise<unknown>>();

/** A long wait may end up to a step late. None keeps the process alive. */
export function delay(ms: number): Promise<unknown> {
  if (ms < LEAST_ROUNDED_MS) return sleep(ms, undefined, { ref: false });
  const nowMs = performance.now();
  const step = Math.ceil((nowMs + ms) / STEP_MS);
  let ended = steps.get(step);
  if (ended === undefined) {
    ended = sleep(Math.ceil(step * STEP_MS - nowMs), undefined, { ref: false }).then(() =>
      steps.delete(step),
    );
    steps.set(step, ended);
  }
  return ended;
}
