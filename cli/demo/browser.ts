/** Opens a Chromium of its own with the extension loaded, where there is a screen to show it on. */
import { spawn, type ChildProcess } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { PAGES } from '../../extension/addresses.ts';
import { CHROME_ID } from '../../extension/manifest.ts';
import { locateProgram } from '../programs.ts';

export const EXTENSION_FOLDER = fileURLToPath(new URL('../../extension/chrome', import.meta.url));

const START_MS = 20_000;
/** From the extension's start to its first-run page. */
const SETTLE_MS = 1500;

function hasDisplay(): boolean {
  const { DISPLAY, WAYLAND_DISPLAY, SSH_CONNECTION, CI } = process.env;
  if (CI) return false;
  return process.platform === 'linux' ? !!(DISPLAY || WAYLAND_DISPLAY) : !SSH_CONNECTION;
}

/** Shows the options page, filled in. Undefined if no browser could be opened. */
export async function openBrowser(
  profileFolder: string,
  server: string,
  code = '',
): Promise<ChildProcess | undefined> {
  const chromium = locateProgram('chromium');
  if (chromium === undefined || !hasDisplay()) return undefined;
  const flags = [
    `--user-data-dir=${profileFolder}`,
    `--load-extension=${EXTENSION_FOLDER}`,
    '--no-first-run',
    '--no-default-browser-check',
    '--disable-background-networking',
    '--disable-component-update',
    '--disable-sync',
    // Chromium does not start as root otherwise.
    ...(process.getuid?.() === 0 ? ['--no-sandbox'] : []),
  ];
  const browser = spawn(chromium, [...flags, 'about:blank'], { stdio: 'ignore' });
  const isRunning = (): boolean =>
    browser.pid !== undefined && browser.exitCode === null && browser.signalCode === null;
  browser.on('error', () => {});

  // A page of the extension fails if it is asked for at start, and the first-run page would cover it anyway.
  const storage = join(profileFolder, 'Default', 'Local Extension Settings', CHROME_ID);
  const deadline = Date.now() + START_MS;
  while (isRunning() && !existsSync(storage) && Date.now() < deadline) await sleep(100);
  await sleep(SETTLE_MS);
  if (!isRunning()) return undefined;

  // A second Chromium on the same profile hands its address to the first, and ends.
  const url = `chrome-extension://${CHROME_ID}/${PAGES.options}#${new URLSearchParams({ server, code })}`;
  spawn(chromium, [...flags, url], { stdio: 'ignore' })
    .on('error', () => {})
    .unref();
  return browser;
}
