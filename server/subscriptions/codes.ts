/** Subscription codes: 24 characters of Crockford's base 32, in groups of four. */

const ALPHABET = '0123456789ABCDEFGHJKMNPQRSTVWXYZ';
const CODE_LENGTH = 24;
const MAX_TYPED_LENGTH = 200;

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

/** Forgives case, spaces, any kind of dash, and O, I and L for 0 and 1. */
export function normaliseCode(typed: string): string | undefined {
  if (typed.length > MAX_TYPED_LENGTH) return undefined;
  const code = typed
    .replace(/[^0-9a-z]/gi, '')
    .toUpperCase()
    .replaceAll('O', '0')
    .replace(/[IL]/g, '1');
  return code.length === CODE_LENGTH ? code : undefined;
}

export const LINK_PATH = '/anonpass/subscribe';

/** The code goes in the fragment, so that opening the link sends it to nobody. */
export function subscriptionLink(origin: string, code: string): string {
  return `${origin}${LINK_PATH}#code=${code}`;
}
