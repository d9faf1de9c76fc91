/** Finds the session behind a complaint, by site and time, in the gateway's access record. */
import { visits } from '../../gateway/sessions/reports.ts';
import type { Store } from '../../protocol/store.ts';
import { EXIT, Failure } from '../failure.ts';
import { parseEnd } from '../subscriptions/dates.ts';
import { quoted } from '../text.ts';

export interface Sighted {
  readonly site?: string;
  readonly at?: string;
  readonly to?: string;
  readonly all?: boolean;
}

export function timeText(ms: number): string {
  return `${new Date(ms).toISOString().slice(0, 19).replace('T', ' ')} UTC`;
}

function momentOf(flag: string, written: string): number {
  try {
    if (!/\d:\d\d/.test(written)) throw new Error('has no time of day; write it as 2030-01-31T14:05');
    // With its zone spelt out, midnight is the start of the day and not its end.
    return parseEnd(written.trim().replace(/(?<=[T ]\d\d?:\d\d(:\d\d)?( ?[ap]m)?)$/i, 'Z'))!;
  } catch (error) {
    throw new Failure(
      `${flag} ${quoted(written)} ${(error as Error).message.replace(/, or add --dates.*/, '')}.`,
      EXIT.usage,
    );
  }
}

/** Several sessions are banned only on request, since all but one of them may be innocent. */
export async function sessionsSeen(
  store: Pick<Store, 'scan'>,
  { site, at, to = at, all }: Sighted,
): Promise<string[]> {
  if (site === undefined || at === undefined) throw new Failure('Give both --site and --at.', EXIT.usage);
  const [fromMs, toMs] = [momentOf('--at', at), momentOf('--to', to!)];
  if (toMs < fromMs) throw new Failure('--to is before --at.', EXIT.usage);
  const minutes = new Map<string, number>();
  for (const { reference } of await visits(store, site.trim(), fromMs, toMs)) {
    minutes.set(reference, (minutes.get(reference) ?? 0) + 1);
  }
  if (minutes.size === 0) {
    throw new Failure(
      `The access record has no session at ${quoted(site)} then. It is kept only if gateway.records.accessHours is set.`,
    );
  }
  if (minutes.size === 1 || all) return [...minutes.keys()];
  const lines = [...minutes]
    .sort(([, a], [, b]) => b - a)
    .map(([reference, count]) => `${count} min  ${reference}`);
  throw new Failure(
    [`${minutes.size} sessions were there then, so none was banned. Name one, or add --all:`, ...lines].join(
      '\n',
    ),
  );
}
