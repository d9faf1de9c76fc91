/** The published parts of each version, kept in memory so that the store is asked once for each. */
import { LRUCache } from 'lru-cache';
import { AnonPassError } from '../../protocol/errors.ts';
import { MAX_PART_BYTES, type ListPart } from '../../protocol/revocation/http.ts';
import type { Store } from '../../protocol/store.ts';
import { RevocationList } from '../../wasm-crypto/revocation/index.ts';
import { KEYS } from './store-keys.ts';

export class Shelf {
  readonly #parts: LRUCache<string, Buffer>;
  readonly #lists = new LRUCache<string, RevocationList>({ max: 3 });

  constructor(store: Pick<Store, 'get'>) {
    this.#parts = new LRUCache({
      max: 64,
      maxSize: 6 * MAX_PART_BYTES,
      sizeCalculation: (bytes) => bytes.length,
      ignoreFetchAbort: true,
      async fetchMethod(key) {
        const text = await store.get(key);
        return text === undefined ? undefined : Buffer.from(text, 'latin1');
      },
    });
  }

  /** Its base64url, ready to be sent. */
  part(digest: string, part: ListPart): Promise<Buffer | undefined> {
    return this.#parts.fetch(KEYS.part(digest, part));
  }

  async bytes(digest: string, part: ListPart): Promise<Uint8Array> {
    const text = await this.part(digest, part);
    if (text) return Buffer.from(text.toString('latin1'), 'base64url');
    throw new AnonPassError('unavailable', 'That version of the list is missing from the store.');
  }

  async list(digest: string): Promise<RevocationList> {
    const list = this.#lists.get(digest) ?? new RevocationList(await this.bytes(digest, 'entries'));
    this.#lists.set(digest, list);
    return list;
  }
}
