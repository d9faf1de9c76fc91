/** Time. Clocks count unix milliseconds; only tickets and `expires` count seconds. */

export const DEFAULT_EPOCH_SECONDS = 15;
export const DEFAULT_MAX_EPOCHS = 16;

export function epochAt(nowMs: number, epochSeconds: number): number {
  return Math.floor(nowMs / (epochSeconds * 1000));
}

export function epochStartMs(epoch: number, epochSeconds: number): number {
  return epoch * epochSeconds * 1000;
}

/** The first millisecond that is no longer in `epoch`. */
export function epochEndMs(epoch: number, epochSeconds: number): number {
  return epochStartMs(epoch + 1, epochSeconds);
}

/** The epochs for which a key serves logins, both ends included. */
export interface Period {
  readonly epochSeconds: number;
  readonly firstEpoch: number;
  readonly lastEpoch: number;
}

export function periodStartMs(period: Period): number {
  return epochStartMs(period.firstEpoch, period.epochSeconds);
}

export function periodEndMs(period: Period): number {
  return epochEndMs(period.lastEpoch, period.epochSeconds);
}

/** Compares in time, not in epochs, because two keys may have epochs of different lengths. */
export function periodsOverlap(a: Period, b: Period): boolean {
  return periodStartMs(a) < periodEndMs(b) && periodStartMs(b) < periodEndMs(a);
}

/** `2030-01-31 14:05`, in UTC, from unix milliseconds or an ISO 8601 time. */
export function minuteText(time: number | string): string {
  return new Date(time).toISOString().slice(0, 16).replace('T', ' ');
}
