import type { Command } from 'commander';
import { wholeNumber } from '../arguments.ts';
import { dataOption, type DataOption } from '../deployment/data-option.ts';

const actions = (): Promise<typeof import('../credits/actions.ts')> => import('../credits/actions.ts');

export function addCreditsCommands(program: Command): void {
  const credits = program
    .command('credits')
    .description('Make vouchers, set up terminals and find double spenders.');
  credits
    .command('voucher')
    .description('Make vouchers, each good for one top-up, and print one on each line.')
    .argument('<amount>', 'the credits that each is worth', wholeNumber(1, 2 ** 30 - 1))
    .option('--count <n>', 'how many to make', wholeNumber(1, 100_000), 1)
    .addOption(dataOption())
    .action(async (amount: number, { data, count }: DataOption & { count: number }) =>
      (await actions()).printVouchers(data, amount, count),
    );
  credits
    .command('terminal')
    .description("Write a terminal's file, which holds the secret keys.")
    .argument('<id>', 'one of server.credits.terminals')
    .argument('<file>', 'where to write it')
    .addOption(dataOption())
    .action(async (id: string, file: string, { data }: DataOption) =>
      (await actions()).saveTerminalFile(data, id, file),
    );
  credits
    .command('audit')
    .description('Name the account of each double spender, with a proof.')
    .option('--json', 'print {version, doubleSpenders}')
    .addOption(dataOption())
    .action(async ({ data, json }: DataOption & { json?: boolean }) =>
      (await actions()).audit(data, json === true),
    );
  credits
    .command('verify-guilt')
    .description("Check a proof of double spending against a wallet's identity; needs no deployment.")
    .requiredOption('--identity <identity>', "the wallet's public identity")
    .requiredOption('--proof <proof>', 'the proof that the audit printed')
    .action(async ({ identity, proof }: { identity: string; proof: string }) =>
      (await actions()).checkGuilt(identity, proof),
    );
}
