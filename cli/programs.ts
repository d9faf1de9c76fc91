/** Finds the outside programs that the demo and the tests start. */
import { accessSync, constants } from 'node:fs';
import { delimiter, join } from 'node:path';

/** Google Chrome is left out because it ignores `--load-extension`. */
const CANDIDATES = {
  chromium: ['chromium', 'chromium-browser', '/Applications/Chromium.app/Contents/MacOS/Chromium'],
  firefox: ['firefox-esr', 'firefox', '/Applications/Firefox.app/Contents/MacOS/firefox'],
  'redis-server': ['redis-server', 'valkey-server'],
  nginx: ['nginx', '/usr/sbin/nginx'],
  ffmpeg: ['ffmpeg'],
  openssl: ['openssl'],
} as const;

export type Program = keyof typeof CANDIDATES;

/** The environment variable that names a program kept elsewhere, such as `ANONPASS_CHROMIUM`. */
export function variableFor(program: Program): string {
  return `ANONPASS_${program.toUpperCase().replace('-', '_')}`;
}

function canRun(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

export function locateProgram(program: Program): string | undefined {
  const named = process.env[variableFor(program)];
  const folders = (process.env.PATH ?? '').split(delimiter);
  const suffix = process.platform === 'win32' ? '.exe' : '';
  return (named ? [named] : CANDIDATES[program])
    .flatMap((name) => (/[/\\]/.test(name) ? [name] : folders.map((folder) => join(folder, name + suffix))))
    .find(canRun);
}
