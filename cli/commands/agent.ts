/** A subscriber's commands. */
import { Option, type Command } from 'commander';
import type { ClientFlags } from '../agent/client.ts';
import type { FetchFlags } from '../agent/fetch.ts';
import type { ProxyFlags } from '../agent/proxy.ts';
import type { ServiceFlags } from '../agent/services.ts';
import { wholeNumber } from '../arguments.ts';

const SERVER = "the service's address, such as auth.example.com";

function subscriberCommand(parent: Command, name: string, description: string): Command {
  return parent
    .command(name)
    .description(description)
    .addHelpText('after', '\nState is kept in $ANONPASS_HOME, or else in ~/.anonpass.');
}

function socksOption(): Option {
  return new Option('--socks <host:port>', 'go through this SOCKS 5 proxy, such as Tor').env(
    'ANONPASS_SOCKS',
  );
}

function identityOption(): Option {
  const description = 'a new identity for each address (each song), or one shared by all (the playlist)';
  return new Option('--identity <mode>', description).choices(['each', 'shared']).default('each');
}

function mirrorOption(): Option {
  return new Option(
    '--mirror <url>',
    "another copy of the service's keys to compare with; repeat for more",
  ).argParser((url, earlier: string[] | false | undefined) => [...(earlier || []), url]);
}

function addServiceCommands(program: Command): void {
  const services = (): Promise<typeof import('../agent/services.ts')> => import('../agent/services.ts');
  subscriberCommand(program, 'subscribe', 'Get a credential for a subscription code.')
    .argument('<server>', SERVER)
    .argument('<code>', 'the subscription code, or - to read it from standard input')
    .addOption(mirrorOption())
    .addOption(socksOption())
    .option('--json', 'print the subscription as JSON')
    .action(async (server: string, code: string, flags: ServiceFlags) =>
      (await services()).subscribe(server, code, flags),
    );
  subscriberCommand(program, 'service', "Show this device's subscriptions, or change the settings of one.")
    .argument('[server]', SERVER)
    .addOption(mirrorOption())
    .option('--no-mirror', 'compare with no mirror')
    .option('--accept-clock-skew', "go on when the service's clock is more than five minutes from this one")
    .option('--no-accept-clock-skew', 'stop when it is')
    .option(
      '--prove-new-entries-only',
      'check a revocation list faster; this tells the service roughly when this device last checked',
    )
    .option('--no-prove-new-entries-only', 'check the whole list each time')
    .option('--json', 'print the subscriptions as JSON')
    .action(async (server: string | undefined, flags: ServiceFlags) =>
      (await services()).showServices(server, flags),
    );
  subscriberCommand(
    program,
    'unsubscribe',
    'Forget a credential; without a backup, its code is spent for this period.',
  )
    .argument('<server>', SERVER)
    .addOption(socksOption())
    .action(async (server: string, flags: ClientFlags) => (await services()).unsubscribe(server, flags));
}

function addDeviceCommands(program: Command): void {
  const transfer = (): Promise<typeof import('../agent/transfer.ts')> => import('../agent/transfer.ts');
  const device = subscriberCommand(
    program,
    'device',
    'Move subscriptions between devices, under a passphrase read from standard input.',
  );
  subscriberCommand(device, 'backup', 'Write every subscription to a file.')
    .argument('<file>')
    .action(async (file: string) => (await transfer()).backUp(file));
  subscriberCommand(device, 'hand-over', 'Give up seats, and write them to a file for another device.')
    .argument('<server>', SERVER)
    .argument('<file>')
    .option('--seats <n>', 'how many', wholeNumber(1, 254), 1)
    .action(async (server: string, file: string, flags: { seats: number }) =>
      (await transfer()).handOver(server, file, flags),
    );
  subscriberCommand(device, 'restore', 'Take in a backup, or seats that were handed over.')
    .argument('<file>')
    .addOption(socksOption())
    .action(async (file: string, flags: ClientFlags) => (await transfer()).restore(file, flags));
  subscriberCommand(
    device,
    'move-wallet',
    'Give up a wallet of credits, and write it to a file for one other device.',
  )
    .argument('<server>', SERVER)
    .argument('<file>')
    .addOption(socksOption())
    .action(async (server: string, file: string, flags: ClientFlags) =>
      (await transfer()).moveWallet(server, file, flags),
    );
  subscriberCommand(device, 'take-wallet', 'Take in a wallet that was moved.')
    .argument('<file>')
    .action(async (file: string) => (await transfer()).takeWallet(file));
}

function addWalletCommands(program: Command): void {
  const wallet = (): Promise<typeof import('../agent/wallet.ts')> => import('../agent/wallet.ts');
  subscriberCommand(program, 'balance', "Print the number of credits in this device's wallet.")
    .argument('<server>', SERVER)
    .addOption(socksOption())
    .option('--json', 'print the history and the purchases too')
    .action(async (server: string, flags: ServiceFlags) => (await wallet()).showBalance(server, flags));
  subscriberCommand(program, 'top-up', "Add a voucher's credits to the wallet.")
    .argument('<server>', SERVER)
    .argument('<voucher>')
    .addOption(socksOption())
    .action(async (server: string, voucher: string, flags: ClientFlags) =>
      (await wallet()).topUp(server, voucher, flags),
    );
}

export function addAgentCommands(program: Command): void {
  addServiceCommands(program);
  subscriberCommand(program, 'fetch', 'Print a page, or save a file, anonymously.')
    .argument('<url...>', 'addresses on a subscribed site, fetched one after another')
    .option('-o, --output <file>', 'save to this file, with progress')
    .option('--pay', 'buy pages that are sold for credits')
    .option('--max-price <n>', 'with --pay, the most to pay for one page', wholeNumber(0, 2 ** 30))
    .addOption(identityOption())
    .addOption(socksOption())
    .action(async (urls: string[], flags: FetchFlags) =>
      (await import('../agent/fetch.ts')).fetchAll(urls, flags),
    );
  subscriberCommand(
    program,
    'agent',
    'Run a local proxy through which VLC, mpv or curl use the subscriptions.',
  )
    .option('--port <n>', 'the port on 127.0.0.1; 0 takes a free one', wholeNumber(0, 65_535), 0)
    .addOption(identityOption())
    .addOption(socksOption())
    .option('--json', 'print one line of JSON when ready')
    .action(async (flags: ProxyFlags) => (await import('../agent/proxy.ts')).runProxy(flags));
  addWalletCommands(program);
  addDeviceCommands(program);
}
