/**
 * The music site: `/N` is a song of N bytes. It keeps well ahead of the gateway, but does not send a song all at once,
 * since on one machine thousands of whole songs would use up the memory that the kernel allows to TCP.
 */
import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import { PACE } from './schedule.ts';

const PIECE_BYTES = 64 * 1024;
const SILENCE = Buffer.alloc(3 * PIECE_BYTES);

const serveSong: RequestListener = ({ url = '' }, response) => {
  let left = Number(url.slice(1));
  const send = (most: number): void => {
    const piece = SILENCE.subarray(0, Math.min(left, most));
    left -= piece.length;
    if (left > 0) return void response.write(piece);
    clearInterval(timer);
    response.end(piece);
  };
  const timer = setInterval(send, (1000 * PIECE_BYTES) / PACE.perSecond, PIECE_BYTES);
  response.on('close', () => clearInterval(timer));
  response.writeHead(200, { 'content-type': 'audio/mpeg', 'content-length': left });
  send(SILENCE.length);
};

export async function startSite(url: string): Promise<void> {
  const { hostname: host, port } = new URL(url);
  await once(createServer(serveSong).listen({ host, port: Number(port), backlog: 4096 }), 'listening');
}
