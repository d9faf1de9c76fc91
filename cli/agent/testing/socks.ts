/** A SOCKS 5 proxy that leads every name to loopback, and lets a test watch. */
import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Server, type Socket } from 'node:net';
import { onTestFinished } from 'vitest';

export async function listen(server: Server): Promise<number> {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return (server.address() as AddressInfo).port;
}

/** `passes` sees each piece of an answer, and can keep it from the client. */
export async function startSocks(passes: (piece: string) => boolean = () => true) {
  const asked: { user: string; host: string }[] = [];
  async function serve(client: Socket): Promise<void> {
    const read = async (): Promise<Buffer> => (await once(client, 'data'))[0];
    await read();
    client.write(Uint8Array.of(5, 2));
    const login = await read();
    client.write(Uint8Array.of(1, 0));
    const target = await read();
    asked.push({
      user: login.toString('latin1', 2, 2 + login[1]!),
      host: target.toString('latin1', 5, target.length - 2),
    });
    const onward = connect(target.readUInt16BE(target.length - 2), '127.0.0.1');
    client.write(Uint8Array.of(5, 0, 0, 1, 0, 0, 0, 0, 0, 0));
    client
      .pipe(onward)
      .on('error', () => {})
      .on('close', () => client.end());
    onward.on('data', (piece) => passes(piece.toString('latin1')) && client.write(piece));
  }
  const port = await listen(
    createServer((client) => void serve(client.on('error', () => {})).catch(() => {})),
  );
  return { port, asked };
}
