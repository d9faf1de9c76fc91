/** Multiples of `G` from a table, in a third of the usual time. Which entries it reads shows `k`, so `k` must be public. */
import { add, encode, G, normalise, SCALAR_BYTES, sum, type Point, type Scalar } from './curve.ts';

/** For each byte of a scalar, most significant first, the multiples of `G` that its 256 values stand for. */
let table: Point[][] | undefined;

function buildTable(): Point[][] {
  const rows: Point[][] = [];
  for (let base = G; rows.length < SCALAR_BYTES; base = add(rows[0]![255]!, base)) {
    const row = [sum([])];
    while (row.length < 256) row.push(add(row.at(-1)!, base));
    normalise(row);
    rows.unshift(row);
  }
  return rows;
}

/** The equations of a request's tokens all ask for the same multiple. */
let last: { readonly k: Scalar; readonly product: Point } | undefined;

export function publicMultipleOfG(k: Scalar): Point {
  if (last?.k.isEqual(k)) return last.product;
  const rows = (table ??= buildTable());
  const product = Array.from(encode(k), (byte, i) => rows[i]![byte]!).reduce((a, b) => add(a, b));
  last = { k, product };
  return product;
}
