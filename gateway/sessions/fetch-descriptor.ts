import { MAX_DESCRIPTOR_BYTES } from '../../protocol/descriptor.ts';
import { AnonPassError } from '../../protocol/errors.ts';
import { PATHS } from '../../protocol/http.ts';
import type { UpstreamClient } from '../proxy/client.ts';

const TIMEOUT_MS = 4000;

export async function fetchDescriptor(client: UpstreamClient, server: string): Promise<unknown> {
  const deadline = AbortSignal.timeout(TIMEOUT_MS);
  const { statusCode, body } = await client.send({
    origin: server,
    path: PATHS.descriptor,
    method: 'GET',
    headers: { accept: 'application/json' },
    isNamedHost: true,
    onAbandon: (abort) => deadline.addEventListener('abort', abort),
  });
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of body as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > MAX_DESCRIPTOR_BYTES) throw new AnonPassError('too_large', 'The descriptor is too large.');
    chunks.push(chunk);
  }
  if (statusCode !== 200) throw new AnonPassError('unavailable', `The server answered ${statusCode}.`);
  return JSON.parse(Buffer.concat(chunks).toString());
}
