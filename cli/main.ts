#!/usr/bin/env node
/** The `anonpass` command. Each module in commands/ adds its own, and loads what is heavy only when it runs. */
import { readdirSync, readFileSync } from 'node:fs';
import { Command, CommanderError } from 'commander';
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
  .exitOverride();

const commands = new URL('commands/', import.meta.url);
for (const file of readdirSync(commands).filter((name) => name.endsWith('.js'))) {
  const { addCommands } = (await import(new URL(file, commands).href)) as {
    addCommands: (to: Command) => void;
  };
  addCommands(program);
}

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exit(error.exitCode === 0 ? 0 : EXIT.usage);
  process.exitCode = error instanceof Failure ? error.exitCode : EXIT.failed;
  console.error(`anonpass: ${error instanceof Error ? error.message : String(error)}`);
}
