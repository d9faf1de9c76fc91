/** Subscription codes: 24 characters of Crockford's base 32, in groups of four. */
import { CODE_LENGTH, foldCode, MAX_TYPED_LENGTH } from '../../protocol/codes.ts';

const ALPHABET = '0123456789ABCDEFGHJKMNPQRSTVWXYZ';

/** A code starts as its subscription's id does, so that both lead to one group of the store. */
export const GROUP_LENGTH = 3;

/** After the group come 105 bits of `secret`. */
export function makeCode(id: string, secret: Uint8Array): string {
  let code = id.slice(0, GROUP_LENGTH).toUpperCase();
  for (let i = 0; i < CODE_LENGTH - GROUP_LENGTH; i++) code += ALPHABET[secret[i]! % 32]!;
  return code;
}

export function formatCode(code: string): string {
  return code.replace(/(.{4})(?!$)/g, '$1-');
}

/** Undefined if `typed` cannot be a code. */
export function normaliseCode(typed: string): string | undefined {
  const code = typed.length > MAX_TYPED_LENGTH ? '' : foldCode(typed);
  return code.length === CODE_LENGTH ? code : undefined;
}
