/** The benchmark as a browser runs it. A page has no CPU clock, so these are times on the wall. */
import { initCrypto } from '../../../wasm-crypto/index.ts';
import { Meter, type Results } from '../measure.ts';
import { coreOperations } from './operations.ts';

export interface PageResults {
  readonly pairingMs: number;
  readonly results: Results;
}

export async function measureInPage(): Promise<PageResults> {
  await initCrypto();
  const meter = new Meter(() => performance.now());
  const results = await meter.measure(coreOperations(), 7);
  return { pairingMs: meter.pairingMs, results };
}
