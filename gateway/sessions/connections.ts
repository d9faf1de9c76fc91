/** Closing a reader's connections, which would otherwise link one session to the next. */
import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { TLSSocket } from 'node:tls';

const latestAnswers = new WeakMap<Socket, ServerResponse>();
const queuedAnswers = new WeakMap<Socket, Set<ServerResponse>>();

/** Node tells only the first of several pipelined answers that their connection has gone. */
function closeWithConnection(socket: Socket, response: ServerResponse): void {
  const queued = queuedAnswers.get(socket) ?? new Set();
  if (!queuedAnswers.has(socket)) {
    queuedAnswers.set(socket, queued);
    socket.once('close', () => queued.forEach((answer) => answer.destroy().emit('close')));
  }
  queued.add(response.once('socket', () => queued.delete(response)));
}

/** Call for every request, with a session or without. */
export function noteAnswer(socket: Socket, response: ServerResponse): void {
  latestAnswers.set(socket, response);
  if (response.socket === null) closeWithConnection(socket, response);
}

/** Behind a reverse proxy the connection may be carrying someone else's answer, which is left to finish. */
export function closeWhenIdle(socket: Socket): void {
  const response = latestAnswers.get(socket);
  if (response === undefined || response.writableFinished || response.destroyed) socket.destroy();
  else if (!response.headersSent) response.setHeader('connection', 'close');
  else response.once('finish', () => socket.destroySoon());
}

/**
 * Stops an answer so that it cannot pass for a whole one. A reset also discards what the kernel still
 * holds for a slow reader, and is the only sign that an HTTP/1.0 client gets.
 */
export function cutShort(response: ServerResponse): void {
  const { socket } = response;
  const isPlainTcp = socket?.remotePort !== undefined && !(socket instanceof TLSSocket);
  if (isPlainTcp && !socket.destroyed && !socket.writableEnded) socket.resetAndDestroy();
  response.destroy();
}
