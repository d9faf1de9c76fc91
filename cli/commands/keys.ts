import type { Command } from 'commander';
import type { KeyReport } from '../../server/keys/report.ts';
import { dataOption, type DataOption } from '../deployment/data-option.ts';

const minute = (iso: string): string => iso.slice(0, 16).replace('T', ' ');

function table(rows: readonly (readonly (string | number)[])[]): string {
  const width = (column: number): number => Math.max(...rows.map((row) => String(row[column]).length));
  return rows
    .map((row) =>
      row
        .map((cell, i) => String(cell).padEnd(width(i)))
        .join('  ')
        .trimEnd(),
    )
    .join('\n');
}

function asText({ periodKeys, ticketKeys }: KeyReport): string {
  if (periodKeys.length === 0) return 'There are no keys yet. The server makes them when it first starts.';
  const periods = periodKeys.map((key) => [
    key.keyId.slice(0, 12),
    key.series,
    key.state,
    minute(key.from),
    minute(key.until),
    `${key.epochSeconds} s`,
    key.seats,
    key.holders,
  ]);
  const tickets = ticketKeys.map((key) => [key.kid.slice(0, 12), key.state, minute(key.from)]);
  return [
    table([['KEY', 'FOR', 'STATE', 'FROM (UTC)', 'UNTIL', 'EPOCH', 'SEATS', 'HOLDERS'], ...periods]),
    table([['TICKET KEY', 'STATE', 'FROM (UTC)'], ...tickets]),
  ].join('\n\n');
}

export function addCommands(program: Command): void {
  program
    .command('keys')
    .description("Show the service's keys. They turn over by themselves.")
    .command('list', { isDefault: true })
    .description("List the keys, and how many hold each: a key's holders are the crowd that readers hide in.")
    .addOption(dataOption())
    .option('--json', 'print JSON')
    .action(async (options: DataOption & { json?: boolean }) => {
      const { withService } = await import('../deployment/open.ts');
      const { openBase } = await import('../../server/base.ts');
      const { reportKeys } = await import('../../server/keys/report.ts');
      const report = await withService(options.data, async (service) => reportKeys(await openBase(service)));
      console.log(options.json ? JSON.stringify(report) : asText(report));
    });
}
