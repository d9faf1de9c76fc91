/** Turns EZproxy stanzas into the settings of sites. */
import { SiteRules, type SiteRulesInput } from '../sites/settings.ts';
import { readLines } from './lines.ts';
import { StanzaReader } from './reader.ts';
import { warningsFor } from './warnings.ts';

export interface SkippedLine {
  readonly line: number;
  readonly text: string;
  readonly reason: string;
}

export interface Imported {
  /** With defaults left out. */
  readonly sites: SiteRulesInput[];
  readonly skipped: SkippedLine[];
  readonly warnings: string[];
}

/** Usage is counted by name, so no two sites share one. */
function withDistinctNames(sites: SiteRulesInput[]): SiteRulesInput[] {
  const taken = new Set<string>();
  return sites.map((site) => {
    let { name } = site;
    for (let count = 2; taken.has(name); count++) name = `${site.name} (${count})`;
    taken.add(name);
    return { ...site, name };
  });
}

/** Never throws: a line that cannot be imported is in `skipped`. */
export function importStanzas(source: string): Imported {
  const reader = new StanzaReader();
  const stanzas = reader.read(readLines(source));
  const sites = withDistinctNames(stanzas.map((stanza) => stanza.toSite(stanza.frontPage() ?? '')));
  const skipped = [...reader.skipped]
    .map(([{ number, text }, reason]) => ({ line: number, text, reason }))
    .sort((a, b) => a.line - b.line);
  return { sites, skipped, warnings: warningsFor(sites.map((site) => SiteRules.parse(site))) };
}
