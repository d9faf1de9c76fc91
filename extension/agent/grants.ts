/** The one place where a login, a re-up or a transit code gets its credential. */
import type { Context } from './context.ts';
import { Problem } from './problem.ts';
import type { Grant } from './records.ts';
import { holdingAt } from './seats.ts';

/** The credential for the epoch of `time`, by the server's clock. It uses no network. */
export async function grantAt({ records }: Context, server: string, time: number): Promise<Grant> {
  const holding = holdingAt(await records.read(server), time);
  if (!holding) throw new Problem('no_key');
  return { holdingId: holding.id, credential: holding.credential, lastEpoch: holding.key.lastEpoch };
}
