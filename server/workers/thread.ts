/** What each worker thread runs: it calls each job of a batch by its module and name. */
import { pathToFileURL } from 'node:url';
import { CryptoError, initCrypto } from '../../wasm-crypto/index.ts';

export interface Task {
  readonly path: string;
  readonly name: string;
  readonly input: unknown;
}

/** Failures travel as values: an error loses its code between threads, and would fail the rest of its batch. */
export type Outcome =
  | { readonly value: unknown }
  | { readonly fault: unknown }
  | { readonly code: CryptoError['code']; readonly message: string };

type Jobs = Record<string, (input: unknown) => unknown>;
const modules = new Map<string, Jobs>();

await initCrypto();

async function runTask({ path, name, input }: Task): Promise<Outcome> {
  if (!modules.has(path)) modules.set(path, (await import(pathToFileURL(path).href)) as Jobs);
  try {
    return { value: await modules.get(path)![name]!(input) };
  } catch (error) {
    if (error instanceof CryptoError) return { code: error.code, message: error.message };
    // After a trap the WASM heap cannot be trusted, so the thread makes way for a new one.
    if (error instanceof WebAssembly.RuntimeError) process.exit(1);
    return { fault: error };
  }
}

export default async function runBatch(tasks: Task[]): Promise<Outcome[]> {
  const outcomes: Outcome[] = [];
  for (const task of tasks) outcomes.push(await runTask(task));
  return outcomes;
}
