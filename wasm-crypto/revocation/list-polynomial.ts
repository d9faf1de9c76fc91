/**
 * `F(U) = Π (U - λ)` over a list's handles. It takes seconds to build for a long list, so the server publishes it.
 *
 *     polynomial = u8 1 ‖ u8 8 ‖ a_0 ‖ a_1 ‖ … ‖ a_n
 */
import { bytesToHex, hexToBytes } from '@noble/hashes/utils.js';
import { concat, Reader, times, TYPE, typeTag } from '../bytes.ts';
import { ORDER, SCALAR_BYTES } from '../curve.ts';
import { malformed } from '../errors.ts';
import { systemRandom, type Random } from '../random.ts';
import type { RevocationList } from './list.ts';
import { evaluate, fromRoots, multiply, withoutRoot, type Polynomial } from './polynomial.ts';

/** This many changes take a pass each over the coefficients, which is quick in any browser. */
const FEW_CHANGES = 32;

export interface ListWithPolynomial {
  readonly list: RevocationList;
  readonly polynomial: Polynomial;
}

const integer = (hex: string): bigint => BigInt(`0x${hex}`);

/** The handles that were added after `version`; by default all. */
export function rootsOf(list: RevocationList, version = 0): bigint[] {
  return list.handles(version).map(({ handle }) => integer(handle));
}

function changes(before: RevocationList, after: RevocationList): { added: bigint[]; removed: bigint[] } {
  const gone = new Set(before.handles().map(({ handle }) => handle));
  const added = after.handles().filter(({ handle }) => !gone.delete(handle));
  return { added: added.map(({ handle }) => integer(handle)), removed: [...gone].map(integer) };
}

/** For a server. It starts from the polynomial of an earlier version where that is quicker. */
export function buildPolynomial(list: RevocationList, earlier?: ListWithPolynomial): Polynomial {
  const { added = [], removed = [] } = earlier ? changes(earlier.list, list) : {};
  if (!earlier || removed.length > FEW_CHANGES) return fromRoots(rootsOf(list));
  return multiply(removed.reduce(withoutRoot, earlier.polynomial), fromRoots(added));
}

/** For a client. Undefined if so much has changed that it had better download the polynomial. */
export function updatePolynomial(list: RevocationList, earlier: ListWithPolynomial): Polynomial | undefined {
  const { added, removed } = changes(earlier.list, list);
  return added.length + removed.length > FEW_CHANGES ? undefined : buildPolynomial(list, earlier);
}

export function encodePolynomial(F: Polynomial): Uint8Array {
  const digits = F.map((coefficient) => coefficient.toString(16).padStart(2 * SCALAR_BYTES, '0'));
  return concat([typeTag(TYPE.polynomial), hexToBytes(digits.join(''))]);
}

/** Throws `malformed` unless `bytes` is the polynomial of `list`, which it tests at a random point. */
export function decodePolynomial(
  bytes: Uint8Array,
  list: RevocationList,
  random: Random = systemRandom,
): Polynomial {
  const reader = new Reader(bytes, 'polynomial');
  reader.type(TYPE.polynomial);
  const F = times(list.handleCount + 1, () => integer(bytesToHex(reader.bytes(SCALAR_BYTES))));
  reader.end();
  const z = integer(bytesToHex(random(64))) % ORDER;
  const expected = rootsOf(list).reduce((product, root) => (product * (ORDER + z - root)) % ORDER, 1n);
  if (F.some((coefficient) => coefficient >= ORDER) || evaluate(F, z) !== expected) {
    throw malformed('The polynomial does not belong to the list.');
  }
  return F;
}
