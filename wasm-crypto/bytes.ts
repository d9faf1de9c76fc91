/** Byte strings and big-endian integers, and the one reader that takes every format apart. */
import { malformed } from './errors.ts';

/** The first byte of every key, message and stored value. */
export const VERSION = 1;

/** The second byte of a message or stored value. No two formats share one, so none passes for another. */
export const TYPE = {
  register: 1,
  login: 2,
  reup: 3,
  revocableLogin: 4,
  refresh: 5,
  list: 6,
  listDelta: 7,
  polynomial: 8,
  walletRequest: 16,
  transaction: 17,
  spendRecord: 18,
  proofOfGuilt: 19,
  secretKey: 128,
  pendingRegistration: 129,
  credential: 130,
  pendingWallet: 144,
} as const;

export function typeTag(type: number): Uint8Array {
  return Uint8Array.of(VERSION, type);
}

export function concat(parts: readonly Uint8Array[]): Uint8Array<ArrayBuffer> {
  const joined = new Uint8Array(parts.reduce((length, part) => length + part.length, 0));
  let offset = 0;
  for (const part of parts) {
    joined.set(part, offset);
    offset += part.length;
  }
  return joined;
}

/** Takes a time that depends on the lengths alone. */
export function equalBytes(a: Uint8Array, b: Uint8Array): boolean {
  if (a.length !== b.length) return false;
  let difference = 0;
  for (let i = 0; i < a.length; i++) difference |= a[i]! ^ b[i]!;
  return difference === 0;
}

function unsigned(value: number | bigint, length: number): Uint8Array {
  const integer = BigInt(value);
  if (BigInt.asUintN(8 * length, integer) !== integer) {
    throw new RangeError(`Expected an unsigned integer of ${8 * length} bits.`);
  }
  const view = new DataView(new ArrayBuffer(8));
  view.setBigUint64(0, integer);
  return new Uint8Array(view.buffer, 8 - length);
}

export const u8 = (value: number): Uint8Array => unsigned(value, 1);
export const u32 = (value: number): Uint8Array => unsigned(value, 4);
export const u64 = (value: number | bigint): Uint8Array => unsigned(value, 8);

/** `u32 length ‖ bytes` */
export function sized(bytes: Uint8Array): Uint8Array {
  return concat([u32(bytes.length), bytes]);
}

export function times<T>(count: number, make: (index: number) => T): T[] {
  return Array.from({ length: count }, (_, index) => make(index));
}

/** Reads fields in order, and throws `malformed` instead of reading past the end. */
export class Reader {
  readonly #input: Uint8Array;
  readonly #view: DataView;
  readonly #what: string;
  #offset = 0;

  /** `what` names the input in errors, such as "login". */
  constructor(input: Uint8Array, what: string) {
    // A plain view, because a Node Buffer's `slice` would not copy.
    this.#input = new Uint8Array(input.buffer, input.byteOffset, input.length);
    this.#view = new DataView(input.buffer, input.byteOffset, input.length);
    this.#what = what;
  }

  get remaining(): number {
    return this.#input.length - this.#offset;
  }

  /** Checks the version, and returns which of the `accepted` types follows it. */
  type(...accepted: number[]): number {
    if (this.u8() !== VERSION) throw malformed(`The ${this.#what} is not of version ${VERSION}.`);
    const type = this.u8();
    if (!accepted.includes(type)) throw malformed(`This is not a ${this.#what}.`);
    return type;
  }

  /** A copy, which the caller may keep. */
  bytes(length: number): Uint8Array<ArrayBuffer> {
    return this.#input.slice(this.#take(length), this.#offset);
  }

  sized(): Uint8Array<ArrayBuffer> {
    return this.bytes(this.u32());
  }

  u8(): number {
    return this.#view.getUint8(this.#take(1));
  }

  u32(): number {
    return this.#view.getUint32(this.#take(4));
  }

  u64(): bigint {
    return this.#view.getBigUint64(this.#take(8));
  }

  /** Everything read so far: the body that a following proof covers. */
  consumed(): Uint8Array {
    return this.#input.subarray(0, this.#offset);
  }

  end(): void {
    if (this.remaining > 0) throw malformed(`The ${this.#what} is longer than its fields.`);
  }

  /** Moves past a field, and returns where it began. */
  #take(length: number): number {
    if (length > this.remaining) throw malformed(`The ${this.#what} is cut short.`);
    return (this.#offset += length) - length;
  }
}
