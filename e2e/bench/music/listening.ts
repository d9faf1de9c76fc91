/** What counts as a song that was played. */
import type { Answer } from '../../../cli/agent/request.ts';
import { BYTES_PER_SECOND } from './schedule.ts';

export interface Run {
  /** Unix milliseconds, at the start of an epoch. */
  readonly startMs: number;
  /** Aborts when the run ends. */
  readonly signal: AbortSignal;
}

/** Rejects if the song is refused or cut, or arrives so late that a player would have run dry. */
export async function listenTo({ statusCode, body }: Answer): Promise<void> {
  if (statusCode !== 200) {
    await body.dump();
    throw new Error(`stream refused (${statusCode})`);
  }
  // A player holds a second's sound back before it starts.
  let dryAt = performance.now() + 1000;
  let ranDry = false;
  try {
    for await (const chunk of body as AsyncIterable<Buffer>) {
      if ((ranDry = performance.now() > dryAt)) break;
      dryAt += (1000 * chunk.length) / BYTES_PER_SECOND;
    }
  } catch {
    throw new Error('stream cut');
  }
  if (ranDry) throw new Error('ran dry');
}
