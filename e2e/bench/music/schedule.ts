/** Who plays what, and when: the paper's songs of 4:05 ± 64 s at 32 kbit/s, each under a new identity. */

export const BYTES_PER_SECOND = 4000;
export const PACE = { burst: 32 * 1024, perSecond: 5 * 1024 };
export const EPOCH_SECONDS = 15;
export const EPOCH_MS = EPOCH_SECONDS * 1000;
/** The share of an epoch after which an agent plans no re-up, and logs in for two epochs. */
const LATE = 0.8;

/** How a session goes on: by re-ups for so many epochs, or by a login for each. */
export type Renewal = number | 'logins';

/** Here and below, times and epochs are from the start of the run. */
export interface Play {
  readonly startMs: number;
  readonly bytes: number;
}

export interface Step {
  readonly atMs: number;
  readonly call: 'login' | 'reup';
  readonly epoch: number;
  readonly count: number;
  /** Made only if the step before it reached the server after its epoch had ended. */
  readonly isSecondTry?: boolean;
}

function songSeconds(): number {
  const normal = Math.sqrt(-2 * Math.log(1 - Math.random())) * Math.cos(2 * Math.PI * Math.random());
  return Math.max(30, 245 + 64 * normal);
}

const downloadMs = (bytes: number): number => (1000 * Math.max(0, bytes - PACE.burst)) / PACE.perSecond;

/**
 * One listener's songs. Each is asked for when the last is due to have arrived, so a listener always has a stream.
 * The first is joined part of the way through, so that songs change at their steady rate from the start.
 */
export function playsBetween(arrivalMs: number, endMs: number): Play[] {
  const plays: Play[] = [];
  let seconds = Math.max(10, Math.random() * songSeconds());
  for (let startMs = arrivalMs; startMs < endMs; seconds = songSeconds()) {
    const bytes = Math.round(seconds * BYTES_PER_SECOND);
    plays.push({ startMs, bytes });
    startMs += downloadMs(bytes);
  }
  return plays;
}

/** The calls that an agent would make. They last ten seconds past the song's due end, in case it began late. */
export function stepsFor({ startMs, bytes }: Play, renewal: Renewal, endMs: number): Step[] {
  const untilMs = Math.min(startMs + downloadMs(bytes) + 7000, endMs);
  const epoch = Math.floor(startMs / EPOCH_MS);
  const count = startMs % EPOCH_MS < LATE * EPOCH_MS ? 1 : 2;
  const steps: Step[] = [{ atMs: startMs, call: 'login', epoch, count }];
  // The login of a song that starts as an epoch ends may miss it. An agent then logs in for the next.
  if (count === 2)
    steps.push({ atMs: startMs, call: 'login', epoch: epoch + 1, count: 1, isSecondTry: true });
  for (let held = epoch + count - 1; ; held += steps.at(-1)!.count) {
    const earliest = Math.max(held * EPOCH_MS, startMs);
    const atMs = earliest + Math.random() * ((held + LATE) * EPOCH_MS - earliest);
    if (atMs >= untilMs) return steps;
    steps.push(
      renewal === 'logins'
        ? { atMs, call: 'login', epoch: held + 1, count: 1 }
        : { atMs, call: 'reup', epoch: held, count: renewal },
    );
  }
}
