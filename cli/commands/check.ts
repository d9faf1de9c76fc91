import { Argument, type Command } from 'commander';
import type { CheckOptions } from '../deployment/check.ts';
import { dataOption, type DataOption } from '../deployment/data-option.ts';

export function addCheckCommands(program: Command): void {
  program
    .command('check')
    .description('Validate anonpass.yaml, and warn of settings that could lose data.')
    .addArgument(new Argument('[part]', 'check only what this part needs').choices(['server', 'gateway']))
    .addOption(dataOption())
    .option('--offline', 'connect to neither Redis nor the server')
    .option('--strict', 'exit with 1 if there is a warning')
    .option('--entry', "print only this gateway's entry for the server's otherGateways, as JSON")
    .action(async (part: 'server' | 'gateway' | undefined, options: DataOption & CheckOptions) => {
      const { check } = await import('../deployment/check.ts');
      await check(options.data, part ?? 'all', options);
    });
}
