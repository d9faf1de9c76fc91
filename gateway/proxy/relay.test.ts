import { PassThrough } from 'node:stream';
import { expect, test } from 'vitest';
import { Relay } from './relay.ts';

test('nothing is written after a failure has been reported', async () => {
  const [source, sink] = [new PassThrough(), new PassThrough()];
  const book = () => {
    source.destroy(new Error('broken'));
    return 20;
  };
  const copying = new Relay(sink, { pieceBytes: 2, book, count() {} } as never).copy(source);
  source.write('paced');
  await expect(copying).rejects.toThrow('broken');
  expect(String(sink.read())).toBe('paced');
});
