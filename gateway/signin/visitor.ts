/** The gateway browsing a site for itself: it keeps cookies, follows redirects, and stays on the site. */
import { charsetNamed } from '../rewrite/charset.ts';
import { afterSetCookies, cookiesFor, type Jar } from './jar.ts';
import { fillSignInForm } from './form.ts';
import type { Account, Form, PoolSettings } from './settings.ts';
import {
  isDowngrade,
  redirectTarget,
  SignInError,
  valuesOf,
  type OwnResponse,
  type SignInSite,
} from './site.ts';

/** For all the requests of one visitor together. */
export const VISIT_TIMEOUT_MS = 20_000;
const MAX_REDIRECTS = 10;
const MAX_PAGE_BYTES = 4 * 1024 * 1024;

interface Page {
  readonly url: URL;
  readonly status: number;
  readonly text: string;
}

async function textOf({ body, headers }: OwnResponse): Promise<string> {
  const charset = /charset="?([\w-]+)/i.exec(valuesOf(headers, 'content-type').join())?.[1];
  const decoder = new TextDecoder(charsetNamed(charset));
  let text = '';
  for await (const chunk of body) {
    text += decoder.decode(chunk, { stream: true });
    if (text.length > MAX_PAGE_BYTES) throw new SignInError('A page on the way to signing in is over 4 MB.');
  }
  return text;
}

export class Visitor {
  jar: Jar;
  readonly #site: SignInSite;
  readonly #pool: PoolSettings;
  readonly #signal = AbortSignal.timeout(VISIT_TIMEOUT_MS);

  constructor(site: SignInSite, pool: PoolSettings, jar: Jar) {
    this.#site = site;
    this.#pool = pool;
    this.jar = jar;
  }

  /** Throws `SignInError` if the site does not let the account in. */
  async signIn(form: Form, account: Account): Promise<void> {
    let page = await this.#open(new URL(form.url, this.#site.upstream));
    let filled = fillSignInForm(page.text, page.url, form, account);
    if (filled?.hasPassword === false) {
      page = await this.#open(filled.url, { from: page.url, body: filled.body.toString() });
      filled = fillSignInForm(page.text, page.url, form, account);
    }
    if (!filled?.hasPassword)
      throw new SignInError(`The sign-in page (status ${page.status}) has no password form.`);

    page = await this.#open(filled.url, { from: page.url, body: filled.body.toString() });
    const asksAgain = fillSignInForm(page.text, page.url, form, account)?.hasPassword === true;
    const accepted = (await this.isSignedIn()) ?? (page.status < 400 && !asksAgain);
    if (!accepted)
      throw new SignInError(`The site refused the name or the password (status ${page.status}).`);
  }

  /** Undefined where no `check` is configured. */
  async isSignedIn(): Promise<boolean | undefined> {
    const { check } = this.#pool;
    if (check === undefined) return undefined;
    const page = await this.#open(new URL(check.url, this.#site.upstream));
    if (page.status >= 500) throw new SignInError(`The page that shows a sign-in answered ${page.status}.`);
    return page.text.includes(check.contains);
  }

  async #open(url: URL, post?: { from: URL; body: string }, redirects = 0): Promise<Page> {
    this.#mustStayOnSite(url);
    const cookie = cookiesFor(this.jar, url);
    const headers = {
      accept: 'text/html',
      'accept-encoding': 'identity',
      ...(cookie && { cookie }),
      ...(post && {
        'content-type': 'application/x-www-form-urlencoded',
        origin: post.from.origin,
        referer: post.from.href,
      }),
    };
    const response = await this.#site.send(
      { url, method: post ? 'POST' : 'GET', headers, body: post?.body },
      this.#signal,
    );
    const { statusCode: status } = response;
    this.jar = afterSetCookies(this.jar, url, valuesOf(response.headers, 'set-cookie'));
    const text = await textOf(response);
    const next = redirectTarget(url, status, response.headers);
    if (next === undefined) return { url, status, text };
    if (redirects === MAX_REDIRECTS) throw new SignInError('Signing in led to a loop of redirects.');
    return this.#open(next, status >= 307 ? post : undefined, redirects + 1);
  }

  /** A page decides where its form goes, so the password could otherwise be sent anywhere. */
  #mustStayOnSite(url: URL): void {
    const formOrigin = new URL(this.#pool.form?.url ?? '/', this.#site.upstream).origin;
    if (url.origin === formOrigin || (this.#site.covers(url) && !isDowngrade(this.#site, url))) return;
    throw new SignInError(`Signing in leads to ${url.origin}, which is not one of the site's secure hosts.`);
  }
}
