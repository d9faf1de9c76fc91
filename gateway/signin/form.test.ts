import { expect, test } from 'vitest';
import { fillSignInForm } from './form.ts';

const fill = (markup, settings = {}) =>
  fillSignInForm(
    markup,
    new URL('https://news.example/account/login'),
    { url: '/', fields: {}, ...settings },
    { username: 'pool 1', password: 'a&b' },
  );

test('the sign-in form is found among others, and sent as a browser would send it', () => {
  const filled = fill(`
    <form action="/search"><input name="q"></form>
    <form action="/join"><input name="mail" type="email"><input type="password" name="a"><input type="password" name="b"></form>
    <form id="in" action="session?x=1&amp;y=2" method="post">
      <input type="HIDDEN" name="csrf" value="t&amp;k"><input name="who"><input type="password" name="pw">
      <input type="checkbox" name="stay" checked><input type="checkbox" name="news"><input name="old" value="1" disabled>
      <button name="do" value="in">Sign in</button><button name="do" value="reset">Forgot</button>
    </form>
    <input type="hidden" form="in" name="late" value="2">`);
  expect(filled?.url.href).toBe('https://news.example/account/session?x=1&y=2');
  expect(filled?.body.toString()).toBe('csrf=t%26k&who=pool+1&pw=a%26b&stay=on&do=in&late=2');
});

test('the operator can name the field for the username, and add fields', () => {
  const markup = '<form><input name="card"><input name="trap"><input type="password" name="pin"></form>';
  const filled = fill(markup, { usernameField: 'card', fields: { branch: 'quay' } });
  expect(filled?.body.toString()).toBe('card=pool+1&trap=&pin=a%26b&branch=quay');
});

test('a page that asks only for the name is a first step, and a search box is none', () => {
  expect(fill('<form><input type="email" name="e"></form>')?.hasPassword).toBe(false);
  expect(fill('<form><input name="q"></form>')).toBeUndefined();
});
