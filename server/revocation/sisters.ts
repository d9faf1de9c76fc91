/** Takes in the newest list of a sister service. It signs with the same key, which shows that it has the handle key. */
import * as z from 'zod/mini';
import { toBase64url } from '../../protocol/base64url.ts';
import { parseDescriptor } from '../../protocol/descriptor.ts';
import { AnonPassError } from '../../protocol/errors.ts';
import { PATHS } from '../../protocol/http.ts';
import { listPath, MAX_PART_BYTES, PartAnswer } from '../../protocol/revocation/http.ts';
import type { Store } from '../../protocol/store.ts';
import { RevocationList } from '../../wasm-crypto/revocation/index.ts';
import { ask } from '../outbound.ts';
import { verifyHeads, type HandleKey } from './handles.ts';
import { amend, type SisterRecord } from './ledger.ts';
import { KEYS } from './store-keys.ts';

const TIMEOUT_MS = 60_000;

export class Sister {
  readonly #origin: string;
  readonly #store: Store;
  readonly #key: HandleKey;
  #taken = 0;

  constructor(origin: string, store: Store, key: HandleKey) {
    this.#origin = origin;
    this.#store = store;
    this.#key = key;
  }

  /** If it throws, the list that was last taken in stays. */
  async takeIn(closing: AbortSignal): Promise<void> {
    const { revocation } = parseDescriptor(await this.#get(PATHS.descriptor, closing));
    if (!revocation) throw new AnonPassError('malformed', 'The sister is not revocable.');
    const { version, digest } = (await verifyHeads(revocation.versions, this.#key.jwk)).at(-1)!;
    if (version <= this.#taken) return;

    const { data } = z.parse(PartAnswer, await this.#get(listPath(digest, 'entries'), closing));
    if (toBase64url(new RevocationList(Buffer.from(data, 'base64url')).digest) !== digest) {
      throw new AnonPassError('malformed', "The sister's list is not the one that it signed.");
    }
    await amend<SisterRecord>(this.#store, KEYS.sister(this.#origin), (held) =>
      held && held.listVersion >= version ? held : { listVersion: version, entries: data },
    );
    this.#taken = version;
  }

  async #get(path: string, signal: AbortSignal): Promise<unknown> {
    const { status, json } = await ask(this.#origin + path, {
      timeoutMs: TIMEOUT_MS,
      maxBytes: MAX_PART_BYTES,
      signal,
    });
    if (status === 200) return json;
    throw new AnonPassError('unavailable', `The sister answered with status ${status}.`);
  }
}
