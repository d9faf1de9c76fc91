#!/usr/bin/env node
/** The `anonpass` command. Each module in commands/ adds its own, and loads what is heavy only when it runs. */
import { readFileSync } from 'node:fs';
import { Command, CommanderError } from 'commander';
import { addAgentCommands } from './commands/agent.ts';
import { addBackupCommands } from './commands/backup.ts';
import { addCheckCommands } from './commands/check.ts';
import { addCreditsCommands } from './commands/credits.ts';
import { addDemoCommands } from './commands/demo.ts';
import { addGateCommands } from './commands/gate.ts';
import { addInitCommands } from './commands/init.ts';
import { addKeysCommands } from './commands/keys.ts';
import { addRevocationCommands } from './commands/revocation.ts';
import { addServeCommands } from './commands/serve.ts';
import { addSitesCommands } from './commands/sites.ts';
import { addSubscriptionsCommands } from './commands/subscriptions.ts';
import { EXIT, Failure } from './failure.ts';

const { version, description } = JSON.parse(
  readFileSync(new URL('../../package.json', import.meta.url), 'utf8'),
) as { version: string; description: string };

const program = new Command('anonpass')
  .description(description)
  .version(version)
  .showHelpAfterError('Add --help to see how to use it.')
  .addHelpText(
    'afterAll',
    '\nExit codes: 0 done, 1 refused or failed, 2 bad arguments, configuration or input.',
  )
  .helpCommand(false)
  .exitOverride();

const GROUPS = {
  'Trying it out:': [addDemoCommands],
  'For readers:': [addAgentCommands],
  'Running a service:': [
    addInitCommands,
    addCheckCommands,
    addServeCommands,
    addGateCommands,
    addSitesCommands,
    addKeysCommands,
    addBackupCommands,
  ],
  'Managing its subscribers:': [addSubscriptionsCommands, addRevocationCommands, addCreditsCommands],
};
for (const [heading, adders] of Object.entries(GROUPS)) {
  program.commandsGroup(heading);
  for (const add of adders) add(program);
}

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exit(error.exitCode === 0 ? 0 : EXIT.usage);
  process.exitCode = error instanceof Failure ? error.exitCode : EXIT.failed;
  console.error(`anonpass: ${error instanceof Error ? error.message : String(error)}`);
}
