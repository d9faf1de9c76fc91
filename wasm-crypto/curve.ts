/** BLS12-381, written additively. This is the only file that knows mcl-wasm and its pitfalls. */
import { hexToBytes } from '@noble/hashes/utils.js';
import * as mcl from 'mcl-wasm';
import { equalBytes, type Reader } from './bytes.ts';
import { malformed } from './errors.ts';
import type { Random } from './random.ts';

export type Scalar = mcl.Fr;
export type Point = mcl.G1;
export type Point2 = mcl.G2;
/** A multiple of a point, not yet computed. */
export type Term = readonly [Scalar, Point];

export const SCALAR_BYTES = 32;
export const POINT_BYTES = 48;
export const POINT2_BYTES = 96;

/** `q`, the order of the groups. */
export const ORDER = 0x73eda753299d7d483339d80809a1d80553bda402fffe5bfeffffffff00000001n;

const G_HEX =
  '97f1d3a73197d7942695638c4fa9ac0fc3688c4f9774b905a14e3a3f171bac586c55e83ff97a1aeffb3af00adb22c6bb';
const H_HEX =
  '93e02b6052719f607dacd3a088274f65596bd0d09920b61ab5da61bbdc7f5049334cf11213945d57e5ac7d055d042b7e' +
  '024aa2b2f08f0a91260805272dc51051c6e47ad4fa403b02b4510b647ae3d1770bac0326a805bbefd48056c8c121bdb8';

/** The standard generators, and the scalar 1. They are set once `initCrypto` has resolved. */
export let G: Point;
export let H: Point2;
export let ONE: Scalar;

let loading: Promise<void> | undefined;

/** Loads the WebAssembly module. Await it once in each thread before anything else; later calls are free. */
export function initCrypto(): Promise<void> {
  return (loading ??= load());
}

async function load(): Promise<void> {
  await mcl.init(mcl.BLS12_381);
  mcl.setETHserialization(true);
  mcl.setMapToMode(mcl.IRTF);
  mcl.verifyOrderG1(true);
  mcl.verifyOrderG2(true);
  G = decodePoint(hexToBytes(G_HEX));
  H = decodePoint2(hexToBytes(H_HEX));
  ONE = scalar(1);
}

export const { add, sub, neg, mul, inv } = mcl;

/** Changes how the points are held, so that adding them is quicker. */
export function normalise(points: Point[]): void {
  mcl.normalizeVec(points);
}

/** Any integer, modulo `q`. */
export function scalar(value: number | bigint): Scalar {
  const result = new mcl.Fr();
  result.setStr((((BigInt(value) % ORDER) + ORDER) % ORDER).toString(16), 16);
  return result;
}

export function toBigInt(value: Scalar): bigint {
  return BigInt(`0x${value.getStr(16)}`);
}

/** Up to 64 big-endian bytes, modulo `q`. With all 64 the bias is negligible. */
export function reduce(bytes: Uint8Array): Scalar {
  const result = new mcl.Fr();
  result.setBigEndianMod(bytes);
  return result;
}

export function randomScalar(random: Random): Scalar {
  const result = reduce(random(64));
  if (result.isZero()) throw new Error('The source of randomness is broken.');
  return result;
}

/** RFC 9380 hash-to-curve: a point whose discrete logarithm nobody knows. */
export function hashToPoint(label: string): Point {
  return mcl.hashAndMapToG1(label);
}

/** mcl copies all the terms onto a small stack. */
const MAX_TERMS = 1024;

/** `Σ k·P` as one multi-scalar multiplication. Terms on the same point object are merged first. */
export function sum(terms: readonly Term[]): Point {
  const merged = new Map<Point, Scalar>();
  for (const [k, P] of terms) merged.set(P, merged.has(P) ? add(merged.get(P)!, k) : k);
  const points = [...merged.keys()];
  const scalars = [...merged.values()];
  const parts: Point[] = [];
  for (let at = 0; at < points.length; at += MAX_TERMS) {
    parts.push(mcl.mulVec(points.slice(at, at + MAX_TERMS), scalars.slice(at, at + MAX_TERMS)));
  }
  return parts.length === 0 ? new mcl.G1() : parts.reduce((a, b) => add(a, b));
}

/**
 * `k·P` for a long-term secret `k`, as `r·P + (k - r)·P`. mcl's time depends on the scalar, so it is
 * never given the same one twice. This is masking, not constant time.
 */
export function mulMasked(P: Point, k: Scalar, random: Random): Point {
  const r = randomScalar(random);
  return mcl.mulVec([P, P], [r, sub(k, r)]);
}

/** The claim `e(left, H) = e(right, key)`: that `left` is `right` times the secret behind `key`. */
export type PairingCheck = readonly [left: Point, right: Point, key: Point2];

/** Tests all the claims at once, under random weights, with a single final exponentiation. */
export function pairingsHold(checks: readonly PairingCheck[], random: Random): boolean {
  const weights = checks.map((_, i) => (i === 0 ? ONE : reduce(random(16))));
  let product = mcl.millerLoop(neg(sum(checks.map(([left], i) => [weights[i]!, left]))), H);
  for (const [i, [, right, key]] of checks.entries()) {
    product = mul(product, mcl.millerLoop(mul(right, weights[i]!), key));
  }
  return mcl.finalExp(product).isOne();
}

export function encode(value: Scalar | Point | Point2): Uint8Array {
  return value.serialize();
}

/** True if `bytes` is the one encoding of a value, which is then in `target`. mcl checks the subgroup. */
function decodeInto(target: Scalar | Point | Point2, bytes: Uint8Array): boolean {
  try {
    target.deserialize(bytes);
  } catch {
    return false;
  }
  return equalBytes(target.serialize(), bytes);
}

export function decodeScalar(bytes: Uint8Array): Scalar {
  const value = new mcl.Fr();
  if (!decodeInto(value, bytes)) throw malformed('A scalar is not below the order of the group.');
  return value;
}

function decodeElement<T extends Point | Point2>(point: T, bytes: Uint8Array): T {
  if (!decodeInto(point, bytes)) throw malformed('A point is not a canonical element of its group.');
  if (point.isZero()) throw malformed('A point is the identity.');
  return point;
}

export function decodePoint(bytes: Uint8Array): Point {
  return decodeElement(new mcl.G1(), bytes);
}

export function decodePoint2(bytes: Uint8Array): Point2 {
  return decodeElement(new mcl.G2(), bytes);
}

export function readScalar(reader: Reader): Scalar {
  return decodeScalar(reader.bytes(SCALAR_BYTES));
}

export function readPoint(reader: Reader): Point {
  return decodePoint(reader.bytes(POINT_BYTES));
}
