/** `anonpass fetch`: pages to standard output, or one to a file. */
import { randomUUID } from 'node:crypto';
import { open, rename, rm, stat } from 'node:fs/promises';
import { STATUS_CODES } from 'node:http';
import type { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { cannotWrite, EXIT, Failure } from '../failure.ts';
import { explain, withClient, type ClientFlags } from './client.ts';
import { openPool } from './connections.ts';
import { Identities, type IdentityMode } from './identities.ts';
import { withProgress } from './progress.ts';
import { requestWith, type Answer } from './request.ts';
import { findRoute, parseUrl } from './routes.ts';
import { purchaseFor, type PayFlags } from './wallet.ts';

export interface FetchFlags extends ClientFlags, PayFlags {
  readonly output?: string;
  readonly identity: IdentityMode;
}

/** A page must not be able to command the terminal that it is printed on. */
async function* asPlainText(chunks: AsyncIterable<Buffer>): AsyncIterable<string> {
  const decoder = new TextDecoder();
  for await (const chunk of chunks) {
    if (chunk.includes(0))
      throw new Failure('This is not text. Save it with --output, or pipe it to a program.');
    yield decoder.decode(chunk, { stream: true }).replace(/[^\P{Cc}\n\t]/gu, '');
  }
}

function copy({ body, headers }: Answer, file: Writable | undefined): Promise<void> {
  if (file)
    return pipeline(body, withProgress(Number(headers['content-length']) || undefined), file, { end: false });
  return process.stdout.isTTY
    ? pipeline(body, asPlainText, process.stdout, { end: false })
    : pipeline(body, process.stdout, { end: false });
}

async function download(
  answer: Answer,
  file: Writable | undefined,
  trouble?: () => Promise<string | undefined>,
): Promise<void> {
  const status = answer.statusCode;
  if (status >= 300) {
    await answer.body.dump();
    throw new Failure(`The site answered ${status} ${STATUS_CODES[status] ?? ''}.`);
  }
  try {
    await copy(answer, file);
  } catch (error) {
    if (error instanceof Failure) throw error;
    throw new Failure(`The download is incomplete: ${(await trouble?.()) ?? explain(error)}`);
  }
}

/** The file appears only when it is whole, and until then an older one of that name is left alone. */
async function saveAs(path: string, write: (file: Writable) => Promise<void>): Promise<void> {
  const existing = await stat(path).catch(() => undefined);
  // A device or a pipe has to be written in place.
  const target = existing && !existing.isFile() ? path : `${path}.${randomUUID().slice(0, 8)}.part`;
  const handle = await open(target, 'w').catch((error: unknown) => {
    throw cannotWrite(path, error);
  });
  const file = handle.createWriteStream();
  try {
    await write(file);
    await pipeline([], file);
    if (target !== path) await rename(target, path);
  } catch (error) {
    file.destroy();
    if (target !== path) await rm(target, { force: true });
    throw error;
  }
}

export async function fetchAll(addresses: string[], flags: FetchFlags): Promise<void> {
  const urls = addresses.map((address) => {
    const url = parseUrl(address);
    if (!url) throw new Failure('Expected an address such as https://news.example/article.', EXIT.usage);
    return url;
  });
  await withClient(flags, async (client, signal) => {
    const identities = new Identities(client, flags.identity);
    const fetchInto = async (file?: Writable): Promise<void> => {
      for (const url of urls) {
        const route = await findRoute(client.agent, url);
        const purchase = await purchaseFor(client, route, flags);
        if (purchase) {
          const pool = openPool(client.socks);
          await requestWith(pool, purchase.secret, route, { signal })
            .then((answer) => download(answer, file))
            .finally(() => pool.destroy());
        } else {
          await identities.use(route, async (identity) =>
            download(await identity.request(route, { signal }), file, () => identity.trouble()),
          );
        }
      }
    };
    try {
      await (flags.output === undefined || flags.output === '-'
        ? fetchInto()
        : saveAs(flags.output, fetchInto));
    } finally {
      await identities.close();
    }
  });
}
