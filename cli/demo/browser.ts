/** Opens a Chromium of its own with the extension loaded, where there is a screen to show it on. */
import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { PAGES } from '../../extension/addresses.ts';
import { CHROME_ID } from '../../extension/manifest.ts';
import { locateProgram } from '../programs.ts';

export const EXTENSION_FOLDER = fileURLToPath(new URL('../../extension/chrome', import.meta.url));

/** A browser that cannot use the screen or the profile gives up within this time. */
const START_MS = 2000;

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
  const url = `chrome-extension://${CHROME_ID}/${PAGES.options}#${new URLSearchParams({ server, code })}`;
  const browser = spawn(chromium, [...flags, url], { stdio: 'ignore' });
  const ended = once(browser, 'exit').catch(() => undefined);
  return Promise.race([ended.then(() => undefined), sleep(START_MS, browser)]);
}
