/** One row of an import. Whatever might be a misreading is refused, since a wrong guess gives away a subscription. */
import { cleanReference } from '../../server/subscriptions/subscriptions.ts';
import { quoted } from '../text.ts';
import { plain, type Header } from './csv-header.ts';
import { parseEnd, type DateOrder } from './dates.ts';

const GOING = ['', 'active', 'paid', 'trialing', 'expired'];
const ENDED = ['ended', 'cancelled', 'canceled', 'inactive', 'refunded'];

export interface RowOptions {
  readonly dates?: DateOrder | undefined;
  /** For rows without an end of their own. */
  readonly until?: string | undefined;
}

export interface Subscriber {
  readonly reference: string;
  readonly until: number | undefined;
}

function referenceOf(cell: string): string {
  // An apostrophe keeps a spreadsheet from running the cell, and ="…" keeps its leading zeros.
  const text = cell
    .replace(/^'(?=['=+\-@＝＋－＠])/, '')
    .replace(/^="(.*)"$/, '$1')
    .replace(/[\u200b\ufeff]/g, '');
  if (text === '') throw new Error('The reference is empty.');
  if (text.includes('\ufffd'))
    throw new Error(`${quoted(text)} is not UTF-8; add --encoding, such as windows-1252.`);
  if (/^\d([.,]\d+)?E\+\d+$/i.test(text))
    throw new Error(`${quoted(text)} was rounded by a spreadsheet; save the column as text.`);
  if (/^(#[A-Z/0]+[!?]?|n\/a|null|[^\p{L}\p{N}]+)$/iu.test(text))
    throw new Error(`${quoted(text)} stands for a missing reference.`);
  return cleanReference(text);
}

function endOf(cell: string | undefined, order: DateOrder | undefined): number | undefined {
  if (!cell) throw new Error('It has no end date; fill one in, write "never", or add --until.');
  try {
    return parseEnd(cell, order);
  } catch (error) {
    throw new Error(`${quoted(cell)} ${(error as Error).message}.`);
  }
}

/** True for an empty row, and for the header again, as where two exports were joined. */
export function isFiller(cells: readonly string[], { names, reference }: Header): boolean {
  return cells.every((cell) => cell === '') || plain(cells[reference] ?? '') === plain(names[reference]!);
}

/** Undefined for a subscriber who has left. Throws, with a sentence for the report, if the row is bad. */
export function readRow(
  cells: readonly string[],
  header: Header,
  options: RowOptions,
): Subscriber | undefined {
  if (cells.slice(header.names.length).some((cell) => cell !== '')) {
    throw new Error('It has more cells than the header; put quotes around a cell that holds the separator.');
  }
  const status = cells[header.status ?? -1] ?? '';
  if (ENDED.includes(plain(status))) return undefined;
  if (!GOING.includes(plain(status)))
    throw new Error(`The status ${quoted(status)} is not known; write "active" or "ended".`);
  return {
    reference: referenceOf(cells[header.reference] ?? ''),
    until: endOf(cells[header.until ?? -1] || options.until, options.dates),
  };
}
