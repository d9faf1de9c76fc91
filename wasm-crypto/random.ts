/** A source of secret, uniform bytes. Only tests pass anything but the default. */
export type Random = (length: number) => Uint8Array;

export const systemRandom: Random = (length) => crypto.getRandomValues(new Uint8Array(length));
