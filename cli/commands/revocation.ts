import type { Command } from 'commander';
import { dataOption } from '../deployment/data-option.ts';
import type { BanOptions, Options, RosterOptions } from '../revocation/actions.ts';

const actions = (): Promise<typeof import('../revocation/actions.ts')> => import('../revocation/actions.ts');

function add(parent: Command, name: string, description: string): Command {
  return parent
    .command(name)
    .description(description)
    .addOption(dataOption())
    .option('--json', 'print the result as JSON');
}

export function addRevocationCommands(program: Command): void {
  const subscription = ['<subscription>', 'its code, id or reference'] as const;

  add(program, 'revoke', "Take back a subscription's credentials before their period ends.")
    .argument(...subscription)
    .action(async (name: string, options: Options) => (await actions()).revoke(name, options));

  add(program, 'ban', "Shut out a session's owner until the period ends, without learning who it is.")
    .argument('[references...]', 'from "anonpass revocation reports"')
    // A reference can begin with a dash.
    .allowUnknownOption()
    .option(
      '--site <name>',
      'in place of a reference: the site that was abused, as named in the access record',
    )
    .option('--at <time>', 'the minute of the abuse, such as 2030-01-31T14:05 (UTC)')
    .option('--to <time>', 'the last minute, if it went on')
    .option('--all', 'ban every session that matches, if there are several')
    .action(async (references: string[], options: BanOptions) => (await actions()).ban(references, options));

  const group = program.command('revocation').description('See and change the revocation list.');

  add(group, 'status', 'Show the versions of the list, and the bans.').action(async (options: Options) =>
    (await actions()).status(options),
  );

  add(group, 'reports', "List the sessions that tripped one of the gateway's limits.").action(
    async (options: Options) => (await actions()).reports(options),
  );

  add(group, 'forgive', 'Undo a revocation.')
    .argument(...subscription)
    .action(async (name: string, options: Options) => (await actions()).forgive(name, options));

  add(group, 'unban', 'Lift bans.')
    .argument('<references...>', 'from "anonpass revocation status"')
    .allowUnknownOption()
    .action(async (references: string[], options: Options) => (await actions()).unban(references, options));

  add(group, 'reissue', 'Revoke a lost or stolen credential, and print a new code for its subscriber.')
    .argument(...subscription)
    .action(async (name: string, options: Options) => (await actions()).reissue(name, options));

  add(group, 'roster', 'Replace the members of a service in allow mode.')
    .argument('<file>', 'a CSV file with a column "reference" or "email", or - for standard input')
    .option('--reference-column <name>', "the column that holds the subscriptions' references")
    .option('--encoding <name>', 'if it is neither UTF-8 nor marked, such as windows-1252')
    .action(async (path: string, options: RosterOptions) => (await actions()).roster(path, options));

  add(
    group,
    'handle-key',
    'Print the secret that a new sister service needs as its revocation.handleKey.',
  ).action(async (options: Options) => (await actions()).handleKey(options));
}
