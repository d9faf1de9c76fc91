import { join } from 'node:path';
import { expect, test } from '@playwright/test';
import type { Outcome } from '../wasm-crypto/testing/core-vectors.ts';
import { bundleForBrowser } from './support/bundle.ts';
import { launchChromium } from './support/chromium.ts';
import { ROOT } from './support/programs.ts';

test('the frozen vectors hold in Chromium', async () => {
  const browser = await launchChromium();
  try {
    const page = await browser.newPage();
    await page.addScriptTag({
      content: await bundleForBrowser(join(ROOT, 'wasm-crypto/testing/core-vectors.ts'), 'core'),
    });
    const outcomes = await page.evaluate<Outcome[]>('core.runCoreVectors()');
    expect(outcomes).toHaveLength(37);
    for (const { name, actual, expected } of outcomes) expect.soft(actual, name).toBe(expected);
  } finally {
    await browser.close();
  }
});
