/** Runs the demo until it is told to stop, and tells its user what to do meanwhile. */
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { EXTENSION_FOLDER, openBrowser } from './browser.ts';
import type { DemoFlags } from './flags.ts';
import { startSampleSites } from './sites.ts';
import { startDemo, type DemoAddresses } from './start.ts';

function instructions(
  { server, gateway, article, codes, turnstile, paidArticle }: DemoAddresses,
  opened: boolean,
): string {
  const firstSteps = opened
    ? `  1. Go to the Chromium window that has just opened.
  2. Press Subscribe, and allow the extension to reach the demo's sites.`
    : `  1. In Chromium or Chrome, open chrome://extensions, turn on Developer mode, press "Load unpacked" and choose
       ${EXTENSION_FOLDER}
  2. In the extension's options, fill in the address and one of the codes, and press Subscribe.`;
  return `
The Anon-Pass demo is running.

  Service address      ${server}
  Subscription codes   ${codes.join(`\n${' '.repeat(23)}`)}

${firstSteps}
  3. Read ${article}${paidArticle ? `\n  4. Buy ${paidArticle}` : ''}

  All the sites   ${gateway}
  Transit pass    ${server}/pass/
  Turnstile       ${server}/gate/ with the token ${turnstile.token}

Press Ctrl+C to stop.`;
}

export async function runDemo(flags: DemoFlags): Promise<void> {
  const stopped = Promise.race(['SIGINT', 'SIGTERM', 'SIGHUP'].map((signal) => once(process, signal)));
  const cleanUps: (() => unknown)[] = [];
  const temporaryFolder = (): string => {
    const path = mkdtempSync(join(tmpdir(), 'anonpass-demo-'));
    cleanUps.push(() => rmSync(path, { recursive: true, force: true, maxRetries: 10 }));
    return path;
  };

  try {
    const folder = flags.data === undefined ? temporaryFolder() : resolve(flags.data);
    const sites = await startSampleSites(flags);
    cleanUps.push(() => sites.close());
    const demo = await startDemo(folder, flags, sites);
    cleanUps.push(() => demo.close());

    if (flags.json) {
      console.log(JSON.stringify(demo.addresses));
    } else {
      // A subscription lives in the profile, so the profile lasts as long as the keys do.
      const browser = await openBrowser(
        join(folder, 'browser'),
        demo.addresses.server,
        demo.addresses.codes[0],
      );
      if (browser) cleanUps.push(() => browser.kill() && once(browser, 'exit'));
      console.log(instructions(demo.addresses, browser !== undefined));
    }
    await stopped;
  } finally {
    for (const cleanUp of cleanUps.toReversed()) await cleanUp();
  }
}
