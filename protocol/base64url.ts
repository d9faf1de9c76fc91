/** Bytes as they appear in JSON, cookies and tickets: base64url without padding. */
import * as base64url from 'jose/base64url';
import { AnonPassError } from './errors.ts';

export function toBase64url(bytes: Uint8Array): string {
  return base64url.encode(bytes);
}

const ALPHABET = /^[\w-]*$/;
/** What may end an encoding, by its length modulo 4: the bits left over must be zero. */
const ENDINGS = [/$/, /(?!)/, /[AQgw]$/, /[AEIMQUYcgkosw048]$/];

/** True for the one spelling that `toBase64url` gives, so that equal bytes are equal strings. */
export function isBase64url(text: string): boolean {
  return ALPHABET.test(text) && ENDINGS[text.length % 4]!.test(text.slice(-1));
}

/** Throws `malformed` unless `isBase64url(text)`. */
export function fromBase64url(text: string): Uint8Array<ArrayBuffer> {
  if (!isBase64url(text)) throw new AnonPassError('malformed', 'Expected base64url without padding.');
  return new Uint8Array(base64url.decode(text));
}
