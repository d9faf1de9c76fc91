/** Who plays what, and when: the paper's songs of 4:05 ± 64 s at 32 kbit/s, each under a new identity. */

export const BYTES_PER_SECOND = 4000;
export const PACE = { burst: 32 * 1024, perSecond: 5 * 1024 };
export const EPOCH_SECONDS = 15;
export const EPOCH_MS = EPOCH_SECONDS * 1000;
/** Listeners arrive over this time, which is not measured. */
export const RAMP_MS = 2 * EPOCH_MS;

/** Times are from the start of the run. */
export interface Play {
  readonly startMs: number;
  readonly bytes: number;
}

function songSeconds(): number {
  const normal = Math.sqrt(-2 * Math.log(1 - Math.random())) * Math.cos(2 * Math.PI * Math.random());
  return Math.max(30, 245 + 64 * normal);
}

/** One listener's songs. The first is joined part of the way through, so that songs change at a steady rate. */
export function playsUntil(endMs: number): Play[] {
  const plays: Play[] = [];
  let seconds = Math.max(10, Math.random() * songSeconds());
  for (let startMs = Math.random() * RAMP_MS; startMs < endMs; seconds = songSeconds()) {
    plays.push({ startMs, bytes: Math.round(seconds * BYTES_PER_SECOND) });
    startMs += seconds * 1000;
  }
  return plays;
}

/** When the gateway will have sent the last byte, with a second or two to spare. */
export function streamEndMs({ startMs, bytes }: Play): number {
  return startMs + (1000 * Math.max(0, bytes - PACE.burst)) / PACE.perSecond + 2000;
}
