import { InvalidArgumentError, type Command } from 'commander';
import { wholeNumber } from '../arguments.ts';
import type { DemoFlags } from '../demo/flags.ts';

function siteAddress(text: string): URL {
  const url = /^\s*https?:\/\//i.test(text) && URL.canParse(text) ? new URL(text) : undefined;
  if (url && !url.username && !url.password) return url;
  throw new InvalidArgumentError('Expected an address such as https://news.example, with no user name.');
}

export function addDemoCommands(program: Command): void {
  program
    .command('demo')
    .description('Run a server, a gateway and sample paywalled sites on this machine.')
    .option(
      '--port <n>',
      "the server's port, with the gateway on the next; 0 takes free ones",
      wholeNumber(0, 65_534),
      8400,
    )
    .option('--epoch-seconds <n>', 'the length of an epoch', wholeNumber(2, 86_400), 15)
    .option('--seats <n>', 'sessions at once for each subscription', wholeNumber(1, 255), 3)
    .option('--codes <n>', 'subscription codes to make', wholeNumber(0, 100_000), 3)
    .option('--upstream <url>', "proxy this site in the sample news site's place", siteAddress)
    .option('--data <folder>', 'keep keys and subscriptions here (default: a temporary folder)')
    .option('--redis <url>', 'keep the token table and subscriptions in Redis')
    .option('--revocable', 'let "anonpass revoke" and "anonpass ban" shut a reader out within four epochs')
    .option(
      '--credits <n>',
      "sell an article for credits, and open each subscriber's wallet with this many",
      wholeNumber(0, 2 ** 30 - 1),
    )
    .option('--json', 'open no browser, and print one line of JSON when ready')
    .action(async (flags: DemoFlags) => (await import('../demo/run.ts')).runDemo(flags));
}
