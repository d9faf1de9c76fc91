/** What each worker thread runs: it calls a job by its module and name. */
import { pathToFileURL } from 'node:url';
import { CryptoError, initCrypto } from '../../wasm-crypto/index.ts';

export interface Task {
  readonly path: string;
  readonly name: string;
  readonly input: unknown;
}

/** A refusal travels as a value, because an error loses its code between threads. */
export type Outcome =
  { readonly value: unknown } | { readonly code: CryptoError['code']; readonly message: string };

type Jobs = Record<string, (input: unknown) => unknown>;
const modules = new Map<string, Jobs>();

await initCrypto();

export default async function runTask({ path, name, input }: Task): Promise<Outcome> {
  if (!modules.has(path)) modules.set(path, (await import(pathToFileURL(path).href)) as Jobs);
  try {
    return { value: await modules.get(path)![name]!(input) };
  } catch (error) {
    if (error instanceof CryptoError) return { code: error.code, message: error.message };
    // After a trap the WASM heap cannot be trusted, so the thread makes way for a new one.
    if (error instanceof WebAssembly.RuntimeError) process.exit(1);
    throw error;
  }
}
