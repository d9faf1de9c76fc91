import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { startNews } from '../testing/gateway.ts';
import { isBlocked, isPublic } from './paths.ts';

const words = (text: string) => text.trim().split(/\s+/);

describe('blocked paths', () => {
  const patterns = ['/account', '/user/*/password', '/index.php?action=logout', '/réglages/'];
  const blocked = (target: string) => isBlocked(patterns, target);

  test('cover every spelling that a site might accept', () => {
    const spellings = words(String.raw`
      /account /account/ /account/email?x=1 /account.json /ACCOUNT /%61ccount /%2561ccount /%u0061ccount
      //account /./account /a/../account /a/%2e%2E/account /a/..;/account /a%2f..%2faccount /\account
      /a\..\account /../account /account;jsessionid=1 /;x/account /account%20 /account. /account%00.png
      /account%3Fx /account#x /account/../news /a//../../account /%EF%BD%81ccount /user/7/password
      /user/7/pa%C5%BF%C5%BFword /%252525252561ccount /r%C3%A9glages /R%C3%89GLAGES/x /re%CC%81glages
      /index.php?action=logout /index.php?a=1&ACTION=%6cogout /index.php?action=view&action=logout
      /index.php/x?a=1;action=logout`);
    expect(spellings.filter((target) => !blocked(target))).toEqual([]);
  });

  test('leave their neighbours alone', () => {
    const others = words(
      '/ /accounting /news/account /news?next=/account /user/7 /index.php?action=view /100%25 /%E9',
    );
    expect(others.filter(blocked)).toEqual([]);
  });

  test('hold under any mix of case, escapes and detours', () => {
    const escape = (letter: string) => `%${letter.charCodeAt(0).toString(16)}`;
    const letters = Array.from('account', (letter) =>
      fc.constantFrom(letter, letter.toUpperCase(), escape(letter), escape(letter).replace('%', '%25')),
    );
    const detours = fc.array(fc.constantFrom('/', './', 'x/../', 'x%2f%2e%2e%2f', ';a/', 'x\\..\\'), {
      maxLength: 4,
    });
    fc.assert(
      fc.property(detours, fc.tuple(...letters), (before, name) =>
        blocked(`/${before.join('')}${name.join('')}`),
      ),
      { seed: 1 },
    );
  });
});

test('a public path must have only one reading', () => {
  const open = (target: string) => isPublic(['/', '/static/*', '/*.css'], target);
  expect(words('/ /?a=/../b /static/a/b%20c.png /static/caf%C3%A9 /a/b.css').filter((t) => !open(t))).toEqual(
    [],
  );
  const tricks = words(String.raw`
    /story /Static/a /static/../story /static/%2e%2e/story /static/.%2E/story /static/..%2fstory /static/..;/story
    /static/%252e%252e/story /static/a\..\..\story /static/%c0%ae%c0%ae/story /story;.css /story?.css /story%3f.css
    /story#.css /story%23.css /story%00.css /static/%EF%BC%8E%EF%BC%8E/story /static/%20../story`);
  expect(tricks.filter(open)).toEqual([]);
});

test('the gateway keeps blocked paths from the site, and its sign-in from public ones', async () => {
  const signIn = { by: 'header', name: 'X-Key', value: 'k' } as const;
  const { get, login, site } = await startNews(undefined, {
    site: { signIn, blockedPaths: ['/account'], publicPaths: ['/', '/account/help'] },
  });
  const secret = await login();
  expect((await get('/x/../%41ccount', secret)).status).toBe(403);
  expect((await get('/account/help')).status).toBe(403);
  expect([(await get('/')).status, (await get('/', secret)).status]).toEqual([200, 200]);
  expect(site.seen.map(({ headers }) => headers['x-key'])).toEqual([undefined, 'k']);
});
