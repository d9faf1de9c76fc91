/** Fills in a site's sign-in form as a browser would, hidden fields included. */
import { parse, type DefaultTreeAdapterTypes as Tree } from 'parse5';
import type { Account, Form } from './settings.ts';

export interface Submission {
  readonly url: URL;
  readonly body: URLSearchParams;
  /** False on the first page of a form that asks for the name and the password in turn. */
  readonly hasPassword: boolean;
}

interface Control {
  readonly type: string;
  readonly name: string;
  readonly value: string;
  readonly checked: boolean;
}

function attribute(element: Tree.Element, name: string): string | undefined {
  return element.attrs.find((candidate) => candidate.name === name)?.value;
}

function elementsUnder(root: Tree.ParentNode): Tree.Element[] {
  const found: Tree.Element[] = [];
  const pending = root.childNodes.toReversed();
  for (let node = pending.pop(); node !== undefined; node = pending.pop()) {
    if (!('tagName' in node)) continue;
    found.push(node);
    for (const child of node.childNodes.toReversed()) pending.push(child);
  }
  return found;
}

function controlsOf(form: Tree.Element, page: readonly Tree.Element[]): Control[] {
  const id = attribute(form, 'id');
  const outside = id === undefined ? [] : page.filter((element) => attribute(element, 'form') === id);
  return [...new Set([...elementsUnder(form), ...outside])]
    .filter(
      (element) => /^(input|button)$/.test(element.tagName) && attribute(element, 'disabled') === undefined,
    )
    .map((element) => ({
      type: attribute(element, 'type')?.toLowerCase() ?? (element.tagName === 'button' ? 'submit' : 'text'),
      name: attribute(element, 'name') ?? '',
      value: attribute(element, 'value') ?? '',
      checked: attribute(element, 'checked') !== undefined,
    }));
}

/** What a browser sends when someone presses Enter. */
function defaultsOf(controls: readonly Control[]): URLSearchParams {
  const pressed = controls.find(({ type }) => type === 'submit');
  const body = new URLSearchParams();
  for (const control of controls) {
    const { type, name, value, checked } = control;
    if (name === '' || (/^(submit|button|reset|image|file)$/.test(type) && control !== pressed)) continue;
    if (type !== 'checkbox' && type !== 'radio') body.append(name, value);
    else if (checked) body.append(name, value || 'on');
  }
  return body;
}

const passwordsIn = (controls: readonly Control[]): Control[] =>
  controls.filter(({ type }) => type === 'password');

function usernameIn(controls: readonly Control[], named: string | undefined): Control | undefined {
  if (named !== undefined) return controls.find(({ name }) => name === named);
  const password = controls.findIndex(({ type }) => type === 'password');
  if (password >= 0)
    return controls.slice(0, password).findLast(({ type }) => /^(text|email|tel)$/.test(type));
  return controls.find(
    ({ type, name }) => type === 'email' || (type === 'text' && /user|login|mail/i.test(name)),
  );
}

/** Undefined if the page has no sign-in form. A form with two passwords is for signing up, and is passed over. */
export function fillSignInForm(
  markup: string,
  pageUrl: URL,
  settings: Form,
  account: Account,
): Submission | undefined {
  const page = elementsUnder(parse(markup, { scriptingEnabled: false }));
  const forms = page
    .filter((element) => element.tagName === 'form')
    .map((element) => ({ element, controls: controlsOf(element, page) }));
  const form =
    forms.find(({ controls }) => passwordsIn(controls).length === 1) ??
    forms.find(
      ({ controls }) => passwordsIn(controls).length === 0 && usernameIn(controls, settings.usernameField),
    );
  if (form === undefined) return undefined;

  const body = defaultsOf(form.controls);
  const username = usernameIn(form.controls, settings.usernameField);
  const [password] = passwordsIn(form.controls);
  if (username) body.set(username.name, account.username ?? '');
  if (password) body.set(password.name, account.password ?? '');
  for (const [name, value] of Object.entries(settings.fields)) body.set(name, value);

  const base = page.find(({ tagName }) => tagName === 'base');
  const action = attribute(form.element, 'action');
  const url = action ? new URL(action, new URL((base && attribute(base, 'href')) ?? '', pageUrl)) : pageUrl;
  return { url, body, hasPassword: password !== undefined };
}
