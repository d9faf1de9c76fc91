/** Serves the two web apps that `vite build --mode pass` writes: the transit pass, and the turnstile's page. */
import { readdir, readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { dirname, extname, join, sep } from 'node:path';
import type { FastifyInstance } from 'fastify';
import { AnonPassError } from '../../protocol/errors.ts';

const TYPES: Record<string, string> = {
  '.css': 'text/css; charset=utf-8',
  '.html': 'text/html; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.png': 'image/png',
  '.txt': 'text/plain; charset=utf-8',
  '.webmanifest': 'application/manifest+json',
};

/** Requests are looked up among these names, and never reach the file system. */
async function readBuild(): Promise<Map<string, Buffer>> {
  const folder = dirname(createRequire(import.meta.url).resolve('#built/pass/index.html'));
  const names = (await readdir(folder, { recursive: true })).filter((name) => extname(name) in TYPES);
  const files = new Map<string, Buffer>();
  for (const name of names) files.set(name.replaceAll(sep, '/'), await readFile(join(folder, name)));
  return files;
}

const POLICY = [
  "default-src 'self'",
  "script-src 'self' 'wasm-unsafe-eval'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
].join('; ');

function serveApp(app: FastifyInstance, folder: string, page: string): void {
  let build: Promise<Map<string, Buffer>> | undefined;

  app.get(`/${folder}`, (_request, reply) => reply.redirect(`${folder}/`));
  app.get<{ Params: { '*': string } }>(`/${folder}/*`, async (request, reply) => {
    const files = await (build ??= readBuild()).catch((cause: unknown) => {
      build = undefined;
      throw new AnonPassError('unavailable', 'The web apps are not built. Run "npm run build".', { cause });
    });
    const asked = request.params['*'];
    const name = asked || page;
    const content = extname(asked) === '.html' ? undefined : files.get(name);
    if (content === undefined) throw new AnonPassError('not_found', 'There is no such file.');
    // No ETag, which a phone would send back. The names of assets change with their content.
    return reply
      .header('cache-control', name.startsWith('assets/') ? 'max-age=31536000, immutable' : 'no-store')
      .header('content-security-policy', POLICY)
      .header('referrer-policy', 'no-referrer')
      .header('content-type', TYPES[extname(name)])
      .send(content);
  });
}

export function addTransitPass(app: FastifyInstance): void {
  serveApp(app, 'pass', 'index.html');
}

export function addGatePage(app: FastifyInstance): void {
  serveApp(app, 'gate', 'gate.html');
}
