import type { Command } from 'commander';

export function addSitesCommands(program: Command): void {
  program
    .command('sites')
    .description('Make the settings of proxied sites.')
    .command('import')
    .description('Turn EZproxy stanzas into sites for anonpass.yaml, and report every line left out.')
    .argument('<file>', 'a stanza file, or a whole config.txt')
    .option('--json', 'print {sites, skipped} instead of YAML')
    .action(async (file: string, flags: { json?: boolean }) =>
      (await import('../sites/import.ts')).importSites(file, flags),
    );
}
