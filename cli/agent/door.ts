/** Who may use the local proxy: a program of the same user that knows the token, and never a web page. */
import { readFile } from 'node:fs/promises';
import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import { endianness } from 'node:os';
import { isToken } from '../../server/http.ts';
import { parseUrl } from './routes.ts';

export class Turned extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/**
 * The user at the other end of a loopback connection, where the system tells, as Linux does.
 * It matters because a player's command line, token included, is visible to every user of the machine.
 */
async function peerUser({
  localPort,
  remoteAddress,
  remotePort,
}: Socket): Promise<number | 'hidden' | 'unknown'> {
  const tables = await Promise.all(
    ['tcp', 'tcp6'].map((name) => readFile(`/proc/net/${name}`, 'latin1').catch(() => '')),
  );
  const rows = tables
    .join('')
    .split('\n')
    .map((row) => row.trim().split(/\s+/));
  const loopback = endianness() === 'LE' ? '0100007F' : '7F000001';
  const [ours, theirs] = [localPort, remotePort].map(
    (port = 0) => `${loopback}:${port.toString(16).toUpperCase().padStart(4, '0')}`,
  );
  if (!rows.some(([, from]) => from?.endsWith(ours!))) return 'unknown';
  // From another loopback address, anybody can use the same port number as one of the owner's connections.
  if (remoteAddress !== '127.0.0.1') return 'hidden';
  // A socket that its program has closed has no inode, and is listed as root's.
  const row = rows.find(
    (cells) => cells[1]?.endsWith(theirs!) && cells[2]?.endsWith(ours!) && cells[9] !== '0',
  );
  return row ? Number(row[7]) : 'hidden';
}

function proxyPassword(request: IncomingMessage): string {
  const [, encoded = ''] = /^Basic +(\S+)$/i.exec(request.headers['proxy-authorization'] ?? '') ?? [];
  return Buffer.from(encoded, 'base64')
    .toString()
    .replace(/^[^:]*:/, '');
}

/** The address that a request asks for, as `/TOKEN/ADDRESS` or as it would ask any HTTP proxy. */
function askedFor(request: IncomingMessage, token: string): string {
  const target = request.url ?? '';
  if (!target.startsWith('/')) {
    if (isToken(proxyPassword(request), token)) return target;
    throw new Turned(407, 'The proxy password is missing or wrong.');
  }
  const port = request.socket.localPort;
  // Any other name was pointed at this machine by somebody else's DNS.
  if (![`127.0.0.1:${port}`, `localhost:${port}`].includes(request.headers.host ?? '')) {
    throw new Turned(403, 'Use the address that anonpass agent printed.');
  }
  const [, given = '', address = ''] = /^\/([^/]*)\/(.*)$/.exec(target) ?? [];
  if (!isToken(given, token)) throw new Turned(403, 'Use the address that anonpass agent printed.');
  // Some players fold the double slash when they resolve a playlist's entries, which `URL` undoes.
  return address;
}

/** Resolves with the address to fetch, or rejects with `Turned`. */
export async function admit(request: IncomingMessage, token: string, user: number | undefined): Promise<URL> {
  const { origin, 'sec-fetch-site': site } = request.headers;
  if (origin !== undefined || site !== undefined)
    throw new Turned(403, 'Browsers use the Anon-Pass extension.');
  const address = askedFor(request, token);
  const peer = await peerUser(request.socket);
  if (peer !== 'unknown' && peer !== user) throw new Turned(403, 'This agent belongs to another user.');
  const url = parseUrl(address);
  if (!url) throw new Turned(400, 'Expected an address such as https://music.example/song.mp3.');
  return url;
}
