/** Everything that comes from the master secret. Each purpose has a key of its own, by HKDF. */
import { createCipheriv, createDecipheriv, createHmac, hkdfSync, randomBytes } from 'node:crypto';
import type { Store } from '../protocol/store.ts';
import { belongsTo } from './records.ts';

const MIN_SECRET_BYTES = 32;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

export class Vault {
  readonly #masterSecret: Uint8Array;
  readonly #keys = new Map<string, Buffer>();

  constructor(masterSecret: Uint8Array) {
    if (masterSecret.length < MIN_SECRET_BYTES) {
      throw new RangeError(`The master secret must have at least ${MIN_SECRET_BYTES} bytes.`);
    }
    this.#masterSecret = masterSecret;
  }

  /** HMAC-SHA-256. */
  hash(purpose: string, data: string | Uint8Array): Buffer {
    return createHmac('sha256', this.#key(`hash/${purpose}`))
      .update(data)
      .digest();
  }

  /** A 128-bit hash in hex, to name something in the store without revealing it. */
  name(purpose: string, data: string): string {
    return this.hash(purpose, data).toString('hex', 0, 16);
  }

  /** AES-256-GCM, in base64url. It opens only under the same `context`, so it cannot be moved to another record. */
  seal(context: string, plain: Uint8Array): string {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv('aes-256-gcm', this.#key('seal'), nonce).setAAD(Buffer.from(context));
    const body = Buffer.concat([cipher.update(plain), cipher.final()]);
    return Buffer.concat([nonce, body, cipher.getAuthTag()]).toString('base64url');
  }

  /** Throws if `sealed` was changed, or made under another secret or context. */
  open(context: string, sealed: string): Uint8Array {
    const bytes = Buffer.from(sealed, 'base64url');
    const nonce = bytes.subarray(0, NONCE_BYTES);
    const decipher = createDecipheriv('aes-256-gcm', this.#key('seal'), nonce, { authTagLength: TAG_BYTES });
    decipher.setAAD(Buffer.from(context)).setAuthTag(bytes.subarray(-TAG_BYTES));
    const body = bytes.subarray(NONCE_BYTES, -TAG_BYTES);
    return new Uint8Array(Buffer.concat([decipher.update(body), decipher.final()]));
  }

  #key(purpose: string): Buffer {
    let key = this.#keys.get(purpose);
    if (!key) {
      key = Buffer.from(hkdfSync('sha256', this.#masterSecret, '', `anonpass/1/${purpose}`, 32));
      this.#keys.set(purpose, key);
    }
    return key;
  }
}

const CHECK_KEY = 'server:master-check';

/** Throws if the store belongs to another master secret, under which no code and no key would work. */
export async function openVault(
  store: Pick<Store, 'get' | 'commit'>,
  masterSecret: Uint8Array,
): Promise<Vault> {
  const vault = new Vault(masterSecret);
  if (await belongsTo(store, CHECK_KEY, { check: vault.name('check', '') })) return vault;
  throw new Error('This store was set up under another master secret. Every server needs the same one.');
}
