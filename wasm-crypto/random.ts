/** A source of secret, uniform bytes. Only tests pass anything but the default. */
export type Random = (length: number) => Uint8Array;

/** Each call to the platform costs a hundredth of a login, whatever its size, and a verifier needs three. */
const pool = new Uint8Array(4096);
let used = pool.length;

export const systemRandom: Random = (length) => {
  if (length > pool.length) return crypto.getRandomValues(new Uint8Array(length));
  if (used + length > pool.length) {
    crypto.getRandomValues(pool);
    used = 0;
  }
  const bytes = pool.slice(used, used + length);
  pool.fill(0, used, (used += length));
  return bytes;
};
