/**
 * How one version of a list differs from the one before.
 *
 *     delta = u8 1 ‖ u8 7 ‖ u32 length ‖ handles that are gone ‖ the new list, less its unchanged handles
 */
import { bytesToHex, hexToBytes } from '@noble/hashes/utils.js';
import { concat, Reader, sized, TYPE, typeTag } from '../bytes.ts';
import { SCALAR_BYTES } from '../curve.ts';
import { malformed } from '../errors.ts';
import { encodeList, RevocationList, type HandleEntry } from './list.ts';

export function byHandle(list: RevocationList): Map<string, HandleEntry> {
  return new Map(list.handles().map((entry) => [entry.handle, entry]));
}

export function encodeDelta(before: RevocationList, after: RevocationList): Uint8Array {
  const gone = byHandle(before);
  const handles = after.handles().filter(({ handle, since, own }) => {
    const old = gone.get(handle);
    gone.delete(handle);
    return old?.since !== since || old.own !== own;
  });
  const { version, mode, bans } = after;
  const removed = hexToBytes([...gone.keys()].join(''));
  return concat([typeTag(TYPE.listDelta), sized(removed), encodeList({ version, mode, handles, bans })]);
}

/** Throws `malformed`. The result can be trusted only once its digest is seen to be the signed one. */
export function applyDelta(before: RevocationList, delta: Uint8Array): RevocationList {
  const reader = new Reader(delta, 'delta');
  reader.type(TYPE.listDelta);
  const removed = reader.sized();
  if (removed.length % SCALAR_BYTES !== 0) throw malformed('The delta holds part of a handle.');
  const changed = new RevocationList(reader.bytes(reader.remaining));

  const entries = byHandle(before);
  for (let at = 0; at < removed.length; at += SCALAR_BYTES) {
    entries.delete(bytesToHex(removed.subarray(at, at + SCALAR_BYTES)));
  }
  for (const entry of changed.handles()) entries.set(entry.handle, entry);
  const { version, mode, bans } = changed;
  return new RevocationList(encodeList({ version, mode, handles: [...entries.values()], bans }));
}
