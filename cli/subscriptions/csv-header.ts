/** Finds a table's header among its first lines, and with it the separator and the columns that we need. */
import { parse } from 'csv-parse/sync';
import { EXIT, Failure } from '../failure.ts';

const SEPARATORS = [',', ';', '\t', '|'];
const MAX_TITLE_LINES = 50;

/** Best first, and without case, spaces or punctuation. */
const NAMES = {
  reference: ['reference', 'email', 'emailaddress', 'customerid', 'subscriberid', 'memberid', 'cardnumber'],
  until: [
    'until',
    'paiduntil',
    'validuntil',
    'expires',
    'expiresat',
    'expiry',
    'expirydate',
    'expirationdate',
    'enddate',
  ],
  status: ['status'],
};

export interface ColumnOptions {
  readonly referenceColumn?: string | undefined;
  readonly untilColumn?: string | undefined;
}

export interface Header {
  /** Counted from 1. */
  readonly line: number;
  readonly separator: string;
  readonly names: readonly string[];
  readonly reference: number;
  readonly until: number | undefined;
  readonly status: number | undefined;
}

export const plain = (name: string): string =>
  name
    .normalize()
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]/gu, '');

function cellsOf(line: string, separator: string): string[] {
  try {
    return parse(line, { delimiter: separator, relax_quotes: true, ltrim: true })[0] ?? [];
  } catch {
    return [];
  }
}

function columnOf(names: readonly string[], wanted: readonly string[]): number | undefined {
  return wanted.map((name) => names.map(plain).indexOf(plain(name))).find((index) => index >= 0);
}

export function findHeader(start: string, { referenceColumn, untilColumn }: ColumnOptions): Header {
  const candidates = start.split('\n', MAX_TITLE_LINES).flatMap((text, i) =>
    SEPARATORS.flatMap((separator): Header[] => {
      const names = cellsOf(text, separator);
      const reference = columnOf(names, referenceColumn ? [referenceColumn] : NAMES.reference);
      const until = columnOf(names, untilColumn ? [untilColumn] : NAMES.until);
      return reference === undefined
        ? []
        : [{ line: i + 1, separator, names, reference, until, status: columnOf(names, NAMES.status) }];
    }),
  );
  const header =
    candidates.find(({ until }) => until !== undefined) ??
    candidates.find(({ names }) => names.length > 1) ??
    candidates[0];
  if (!header) {
    const wanted = referenceColumn
      ? `"${referenceColumn}"`
      : '"reference" or "email"; name another with --reference-column';
    throw new Failure(`The file has no header with a column ${wanted}.`, EXIT.usage);
  }
  if (untilColumn && header.until === undefined)
    throw new Failure(`Line ${header.line} has no column "${untilColumn}".`, EXIT.usage);
  for (const index of [header.reference, header.until, header.status]) {
    const name = header.names[index ?? -1];
    if (name !== undefined && header.names.filter((other) => plain(other) === plain(name)).length > 1) {
      throw new Failure(
        `Line ${header.line} has two columns named "${name.trim()}". Rename one.`,
        EXIT.usage,
      );
    }
  }
  return header;
}
