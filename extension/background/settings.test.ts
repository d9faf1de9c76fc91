import { expect, test } from 'vitest';
import { parseSettings } from './settings.ts';

test('spaces around a host are forgiven', () => {
  expect(parseSettings({ socks: { host: ' [::1] ', port: 9050 } })).toEqual({
    socks: { host: '[::1]', port: 9050 },
  });
});

test.each([
  [{ socks: { host: 'a:1; DIRECT', port: 1 } }, 'host'],
  [{ socks: { host: 'a', port: 65_536 } }, 'port'],
  [{ identity: { change: 'idle', minutes: 0 } }, 'idle time'],
  [{ identity: { change: 'idle', minutes: null } }, 'idle time'],
  [{ mirrors: ['file:///copy'] }, 'mirrors'],
])('%j is refused, with the cause', (change, cause) => {
  expect(() => parseSettings(change)).toThrow(cause);
});
