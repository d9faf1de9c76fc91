/**
 * Gives each directive to the stanzas that it applies to. As in EZproxy there are three scopes:
 * its own stanza; the stanzas that follow, until it is undone; and the whole file.
 */
import * as read from './directives.ts';
import { Skip, type Line } from './lines.ts';
import { Stanza } from './stanza.ts';

/** A line that waits for the stanzas it applies to. */
interface Pending {
  readonly line: Line;
  readonly apply: (stanza: Stanza) => void;
  readonly only?: (stanza: Stanza) => boolean;
}

const NO_STANZA = 'It applies to no stanza that names a host.';
const DENY_ALL: read.Entry = { field: 'anonymousUrls', value: { pattern: '*', deny: true } };

export class StanzaReader {
  readonly skipped = new Map<Line, string>();
  readonly #stanzas: Stanza[] = [];
  readonly #fileWide: Pending[] = [];
  /** Stanza lines that came before the first Title. */
  readonly #early: Pending[] = [];
  readonly #unused = new Set<Line>();
  #anonymous: Pending[] = [];
  /** How many of those the current stanza has been given. */
  #given = 0;
  #cookies: Pending | undefined;

  /** The stanzas that name a host. Every line that has no effect on one is then in `skipped`. */
  read(lines: readonly Line[]): Stanza[] {
    for (const [index, line] of lines.entries()) {
      if (line.directive === 'replace' && lines[index - 1]?.directive === 'find') continue;
      const next = lines[index + 1];
      if (line.directive !== 'find') this.#attempt([line], () => this.#readLine(line));
      else if (next?.directive !== 'replace') this.skipped.set(line, 'Find must be followed by a Replace.');
      else this.#attempt([line, next], () => this.#readPair(line, next));
    }
    const stanzas = this.#stanzas.filter((stanza) => stanza.frontPage());
    for (const stanza of this.#stanzas) {
      if (!stanza.frontPage())
        for (const line of stanza.lines) this.skipped.set(line, 'Its stanza names no host.');
      else for (const pending of this.#fileWide) this.#give(pending, stanza);
    }
    for (const line of this.#unused) if (!this.skipped.has(line)) this.skipped.set(line, NO_STANZA);
    return stanzas;
  }

  #attempt(lines: readonly Line[], action: () => void): void {
    try {
      action();
    } catch (error) {
      if (!(error instanceof Skip)) throw error;
      for (const line of lines) this.skipped.set(line, error.message);
    }
  }

  #readLine(line: Line): void {
    const { directive, argument } = line;
    switch (directive) {
      case 'title':
        return void this.#open(read.readTitle(argument), line);
      case 'url':
        return this.#readUrl(read.readUrl(argument), line);
      case 'host':
      case 'domain': {
        const entry = directive === 'host' ? read.readHost(argument) : read.readDomain(argument);
        return this.#addHost(line, (stanza) => stanza.add(entry));
      }
      case 'mimefilter':
        return this.#toStanza(this.#adding(line, read.readMimeFilter(argument)));
      case 'httpheader': {
        const { entries, isGlobal } = read.readHeader(argument);
        const pending = this.#adding(line, ...entries);
        return isGlobal ? void this.#fileWide.push(pending) : this.#toStanza(pending);
      }
      case 'httpmethod':
        return void this.#fileWide.push(this.#adding(line, read.readMethod(argument)));
      case 'neverproxy':
        return this.#readNeverProxy(line);
      case 'cookie': {
        const { entry, domain } = read.readCookie(argument);
        return void this.#fileWide.push({
          ...this.#adding(line, entry),
          only: (stanza) => stanza.reaches(domain),
        });
      }
      case 'anonymousurl':
        return this.#readAnonymousUrl(line);
      case 'option':
        return this.#readOption(line);
      default:
        throw new Skip(read.whyUnsupported(directive));
    }
  }

  #readPair(find: Line, replace: Line): void {
    this.#toStanza(this.#adding(find, read.readReplacement(find.argument, replace.argument)));
    const refusal = this.skipped.get(find);
    if (refusal) throw new Skip(refusal);
    this.#toStanza(this.#adding(replace));
  }

  #readUrl(url: string, line: Line): void {
    this.#addHost(line, (stanza) => {
      if (stanza.url) stanza.add(read.readHost(url));
      else stanza.url = url;
    });
  }

  /** The gateway applies any site's list to all, so one copy is enough. */
  #readNeverProxy(line: Line): void {
    const pending = this.#adding(line, read.readNeverProxy(line.argument));
    const current = this.#stanzas.at(-1);
    const only = (stanza: Stanza): boolean =>
      current?.frontPage() ? stanza === current : this.#unused.has(line);
    this.#fileWide.push({ ...pending, only });
  }

  #readAnonymousUrl(line: Line): void {
    try {
      const entry = read.readAnonymousUrl(line.argument);
      const { deny, pattern, regex, optionsOnly } = entry.value;
      if (!deny || optionsOnly || pattern !== (regex ? '.*' : '*')) {
        return void this.#anonymous.push(this.#adding(line, entry));
      }
      this.#anonymous = [];
      this.#given = 0;
    } catch (error) {
      if (!(error instanceof Skip) || !/(^|\s)-(?!(re|cs|options)\s)/i.test(line.argument)) throw error;
      // Leaving out an exception would open more than the stanza meant to.
      this.#anonymous.push(this.#adding(line, DENY_ALL));
      throw new Skip(`${error.message} Without this exception, its stanza allows no anonymous URL.`);
    }
  }

  #readOption(line: Line): void {
    const option = read.readOption(line.argument);
    this.#cookies = { line, apply: (stanza) => (stanza.cookies = option) };
    // `Option Cookie` usually ends a stanza, to restore the default.
    if (option !== 'cookie') this.#unused.add(line);
  }

  #open(title: string, line: Line): Stanza {
    const stanza = new Stanza(title, line);
    this.#stanzas.push(stanza);
    this.#given = 0;
    for (const pending of this.#early.splice(0)) this.#toStanza(pending);
    return stanza;
  }

  /** Whatever is in force where a stanza names a host applies to that stanza. */
  #addHost(line: Line, add: (stanza: Stanza) => void): void {
    const stanza = this.#stanzas.at(-1) ?? this.#open('', line);
    add(stanza);
    for (const pending of this.#anonymous.slice(this.#given)) this.#give(pending, stanza);
    this.#given = this.#anonymous.length;
    if (this.#cookies && stanza.cookies === 'cookie') this.#give(this.#cookies, stanza);
  }

  #adding(line: Line, ...entries: read.Entry[]): Pending {
    this.#unused.add(line);
    return { line, apply: (stanza) => entries.forEach((entry) => stanza.add(entry)) };
  }

  #toStanza(pending: Pending): void {
    const stanza = this.#stanzas.at(-1);
    if (!stanza) return void this.#early.push(pending);
    stanza.lines.push(pending.line);
    this.#give(pending, stanza);
  }

  #give({ line, apply, only }: Pending, stanza: Stanza): void {
    if (only && !only(stanza)) return;
    this.#unused.delete(line);
    this.#attempt([line], () => apply(stanza));
  }
}
