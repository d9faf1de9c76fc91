import { build, type Rolldown } from 'vite';

/** One classic script that sets the global `name` to the exports of the module at `entry`. */
export async function bundleForBrowser(entry: string, name: string): Promise<string> {
  const [{ output }] = (await build({
    configFile: false,
    logLevel: 'silent',
    publicDir: false,
    build: { write: false, minify: false, lib: { entry, name, formats: ['iife'] } },
  })) as [Rolldown.RolldownOutput];
  return output[0].code;
}
