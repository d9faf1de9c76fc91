import { Argument, type Command } from 'commander';
import { dataOption, type DataOption } from '../deployment/data-option.ts';

const SIGNALS = `
It logs lines of JSON to standard error.

Signals:
  SIGTERM, SIGINT  finish the answers under way, then exit with 0
  SIGHUP           read the TLS certificates again`;

export function addServeCommands(program: Command): void {
  program
    .command('serve')
    .description('Run the server and the gateway, or one of them.')
    .addArgument(new Argument('[part]', 'run this part alone').choices(['server', 'gateway']))
    .addOption(dataOption())
    .addHelpText('after', SIGNALS)
    .action(async (part: 'server' | 'gateway' | undefined, { data }: DataOption) => {
      const { runUntilSignalled } = await import('../deployment/daemon.ts');
      await runUntilSignalled(data, part ?? 'all');
    });
}
