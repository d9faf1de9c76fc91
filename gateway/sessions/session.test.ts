import { expect, test } from 'vitest';
import { call, startSite } from '../testing/http.ts';
import { Session } from './session.ts';

test('an answer is cut if its session ends just before it is tied to it', async () => {
  const store = { get: async () => undefined, commit: async () => true };
  const session = new Session('binding', { store, now: Date.now });
  const { port } = await startSite((_request, response) => {
    session.hold(response);
    response.end('The article.');
  });
  expect((await call(port, '/')).text).toBe('The article.');
  session.close();
  await expect(call(port, '/')).rejects.toMatchObject({ code: 'ECONNRESET' });
});
