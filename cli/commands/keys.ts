import type { Command } from 'commander';
import { dataOption, type DataOption } from '../deployment/data-option.ts';

export function addKeysCommands(program: Command): void {
  program
    .command('keys')
    .description("Show the service's keys. They turn over by themselves.")
    .command('list', { isDefault: true })
    .description("List the keys, and how many hold each: a key's holders are the crowd that readers hide in.")
    .addOption(dataOption())
    .option('--json', 'print JSON')
    .action(async ({ data, json }: DataOption & { json?: boolean }) =>
      (await import('../keys/list.ts')).listKeys(data, json === true),
    );
}
