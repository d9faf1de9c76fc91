/** What `anonpass revoke`, `ban` and `revocation` do. */
import { limitReports } from '../../gateway/sessions/reports.ts';
import type { Base } from '../../server/base.ts';
import { handleSecretOf } from '../../server/revocation/handles.ts';
import { revocationsOf, type Revocations } from '../../server/revocation/revocations.ts';
import type { DataOption } from '../deployment/data-option.ts';
import { loadConfig } from '../deployment/load.ts';
import { withService, withStore } from '../deployment/open.ts';
import { EXIT, Failure } from '../failure.ts';
import type { TableOptions } from '../subscriptions/csv-table.ts';
import { named } from '../subscriptions/named.ts';
import { sessionsSeen, timeText, type Sighted } from './sightings.ts';

export interface Options extends DataOption {
  readonly json?: boolean;
}
export type BanOptions = Options & Sighted;
export type RosterOptions = Options & TableOptions;

function withRevocations(
  options: Options,
  work: (revocations: Revocations, base: Base) => Promise<void>,
): Promise<void> {
  return withService(options.data, async (base) => work(await revocationsOf(base), base));
}

function show({ json }: Options, result: unknown, lines: string[]): void {
  console.log(json ? JSON.stringify(result) : lines.join('\n'));
}

/** Makes a change, and says when it takes effect. */
function change(
  options: Options,
  [done, already]: [string, string],
  edit: (revocations: Revocations, base: Base) => Promise<boolean>,
): Promise<void> {
  return withRevocations(options, async (revocations, base) => {
    const changed = await edit(revocations, base);
    const { inForceBy } = await revocations.status();
    show(options, { changed, inForceBy }, [
      changed ? `${done} In force by about ${timeText(inForceBy)}.` : already,
    ]);
  });
}

export function revoke(name: string, options: Options): Promise<void> {
  return change(options, ['Revoked.', 'It was revoked already.'], async (revocations, base) =>
    revocations.revoke(await named(base, name)),
  );
}

export function forgive(name: string, options: Options): Promise<void> {
  return change(options, ['Forgiven.', 'It was not revoked here.'], async (revocations, base) =>
    revocations.forgive(await named(base, name)),
  );
}

export function ban(references: string[], options: BanOptions): Promise<void> {
  const bySighting = (options.site ?? options.at ?? options.to) !== undefined;
  if (bySighting === references.length > 0) {
    throw new Failure('Give either references to sessions, or --site and --at.', EXIT.usage);
  }
  return change(options, ['Banned.', 'It was banned already.'], async (revocations, { store }) =>
    revocations.ban(references.length > 0 ? references : await sessionsSeen(store, options)),
  );
}

export function unban(references: string[], options: Options): Promise<void> {
  return change(options, ['Lifted.', 'There was no such ban.'], (revocations) =>
    revocations.unban(references),
  );
}

export async function roster(path: string, options: RosterOptions): Promise<void> {
  const members = await (await import('./roster.ts')).readRoster(path, options);
  return change(
    options,
    [`Members on the roster: ${members.length}.`, 'The roster is unchanged.'],
    (revocations, { settings }) => {
      if (settings.revocation.mode === 'deny')
        console.error('anonpass: It has no effect until server.revocation.mode is "allow".');
      return revocations.setRoster(members);
    },
  );
}

export function reissue(name: string, options: Options): Promise<void> {
  return withRevocations(options, async (revocations, base) => {
    const code = await revocations.reissue(await named(base, name));
    const { inForceBy } = await revocations.status();
    show(options, { code, inForceBy }, [code]);
    if (!options.json)
      console.error(`It works, and the old credential stops, by about ${timeText(inForceBy)}.`);
  });
}

export function status(options: Options): Promise<void> {
  return withRevocations(options, async (revocations) => {
    const state = await revocations.status();
    show(options, state, [
      `Mode: ${state.mode}`,
      ...state.versions.map(({ version, from, handles, bans }) => {
        const when = from <= Date.now() ? 'in force' : `from ${timeText(from)}`;
        return `Version ${version}, ${when}. Handles: ${handles}. Bans: ${bans}.`;
      }),
      ...(state.unannounced
        ? [
            `Changes are waiting for a running server, and are in force by about ${timeText(state.inForceBy)}.`,
          ]
        : []),
      ...state.skippedSisters.map(
        (origin) => `Left out, being too long or of the other mode: the list of ${origin}`,
      ),
      ...state.bans.map(({ reference, until }) => `Banned until ${timeText(until)}: ${reference}`),
    ]);
  });
}

export function handleKey(options: Options): Promise<void> {
  return withRevocations(options, async (_revocations, base) =>
    show(options, { handleKey: handleSecretOf(base) }, [handleSecretOf(base)]),
  );
}

/** It needs no server, so whoever runs a gateway alone can pass references on. */
export async function reports(options: Options): Promise<void> {
  const found = await withStore(options.data, loadConfig(options.data, 'command').config.store, limitReports);
  const lines = found.map(
    ({ minuteMs, site, limit, reference }) => `${timeText(minuteMs)}  ${limit}  ${site}  ${reference}`,
  );
  show(options, found, lines.length > 0 ? lines : ['No session has tripped a limit lately.']);
}
