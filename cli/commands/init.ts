import { Option, type Command } from 'commander';
import { dataOption, type DataOption } from '../deployment/data-option.ts';
import type { InitOptions } from '../deployment/first-settings.ts';

const EXAMPLES = `
Without --server and --gateway, the deployment is for trying out on this machine.

Examples:
  anonpass init --name "The Daily" --site http://127.0.0.1:8080
  anonpass init --server https://auth.daily.example --gateway https://read.daily.example
  anonpass init --only gateway --server https://auth.daily.example --gateway https://proxy.library.example`;

export function addInitCommands(program: Command): void {
  program
    .command('init')
    .description('Write a commented anonpass.yaml, and keys that only you can read.')
    .addOption(dataOption())
    .option('--name <name>', "the service's name, as readers see it")
    .option('--server <origin>', 'where readers reach the server')
    .option('--gateway <origin>', 'where readers reach the gateway')
    .option('--site <url>', 'a site to put behind the gateway')
    .option('--redis <url>', 'keep the data in Redis, not in the folder')
    .addOption(new Option('--only <part>', 'set up one part alone').choices(['server', 'gateway']))
    .addHelpText('after', EXAMPLES)
    .action(async (options: DataOption & InitOptions) => {
      const { firstSettings } = await import('../deployment/first-settings.ts');
      const { initialise } = await import('../deployment/folder.ts');
      const { server } = initialise(options.data, firstSettings(options));
      console.log(`Wrote anonpass.yaml and keys/ in ${options.data === '.' ? 'this folder' : options.data}.`);
      if (server) console.log('Keep a copy of keys/master somewhere safe: every subscription depends on it.');
      console.log('Next, in that folder: "anonpass check", then "anonpass serve".');
    });
}
