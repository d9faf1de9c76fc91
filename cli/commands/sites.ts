import type { Command } from 'commander';
import { EXIT, Failure } from '../failure.ts';

/** A line of the file is shown as text, never obeyed by the terminal. */
const printable = (text: string): string => text.replace(/\p{Cc}/gu, ' ');

async function readStanzas(file: string): Promise<string> {
  const { readTextFile } = await import('../deployment/text-file.ts');
  try {
    return readTextFile(file);
  } catch (error) {
    throw new Failure((error as Error).message, EXIT.usage);
  }
}

async function importSites(file: string, { json }: { json?: boolean }): Promise<void> {
  const { importStanzas } = await import('../../gateway/stanzas/index.ts');
  const { sites, skipped, warnings } = importStanzas(await readStanzas(file));
  if (json) {
    console.log(JSON.stringify({ sites, skipped }));
  } else {
    const { stringify } = await import('yaml');
    process.stdout.write(stringify({ gateway: { sites } }, { lineWidth: 0, aliasDuplicateObjects: false }));
    for (const { line, text, reason } of skipped)
      console.error(printable(`Skipped line ${line} (${text}): ${reason}`));
  }
  for (const warning of warnings) console.error(printable(`Warning: ${warning}`));
  if (sites.length === 0) console.error('Warning: the file has no stanza that names a host.');
}

export function addCommands(program: Command): void {
  program
    .command('sites')
    .description('make the settings of proxied sites')
    .command('import')
    .description('turn EZproxy stanzas into sites for anonpass.yaml, and report every line left out')
    .argument('<file>', 'a stanza file, or a whole config.txt')
    .option('--json', 'print {sites, skipped} instead of YAML')
    .action(importSites);
}
