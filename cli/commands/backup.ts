import type { Command } from 'commander';
import { dataOption, type DataOption } from '../deployment/data-option.ts';

const MOVING = `
To move to Redis: stop serving, back up, set store.redis in anonpass.yaml, restore, and serve.`;

async function copy(direction: 'backUp' | 'restore', file: string, { data }: DataOption): Promise<number> {
  const { loadConfig } = await import('../deployment/load.ts');
  const { withStore } = await import('../deployment/open.ts');
  const run = (await import('../deployment/backup.ts'))[direction];
  const { config } = loadConfig(data, 'command');
  return withStore(data, config.store, (store) => run(store, config, file), {
    toRestore: direction === 'restore',
  });
}

export function addBackupCommands(program: Command): void {
  program
    .command('backup')
    .description('Copy the store to a file. The configuration and keys/ are not in it.')
    .argument('<file>', 'the file to write, which must not exist')
    .addOption(dataOption())
    .addHelpText('after', MOVING)
    .action(async (file: string, options: DataOption) => {
      console.log(`Saved ${await copy('backUp', file, options)} entries in ${file}.`);
    });

  program
    .command('restore')
    .description('Copy a backup into an empty store, embedded or Redis.')
    .argument('<file>', 'a file that "anonpass backup" wrote')
    .addOption(dataOption())
    .addHelpText('after', MOVING)
    .action(async (file: string, options: DataOption) => {
      console.log(`Restored ${await copy('restore', file, options)} entries.`);
    });
}
