/** Why a reader gets a page of the gateway's in place of the site's. No text here quotes the request. */
import { AUTH_SCHEME } from '../../protocol/http.ts';
import { html, type Html } from '../../protocol/html.ts';
import type { Site } from './site.ts';

export class Denial extends Error {
  override readonly name = 'Denial';
  readonly status: number;
  readonly advice: Html;
  readonly headers: Record<string, string>;

  constructor(status: number, title: string, advice: Html | string, headers: Record<string, string> = {}) {
    super(title);
    this.status = status;
    this.advice = typeof advice === 'string' ? html`<p>${advice}</p>` : advice;
    this.headers = headers;
  }
}

export function challenge(server: string): Record<string, string> {
  return { 'www-authenticate': `${AUTH_SCHEME} server="${server}"` };
}

export function noSession({ name, own }: Site, server: string): Denial {
  const advice = html`<p>
      You can read it with Anon-Pass, which shows that you subscribe and not who you are.
    </p>
    <ol>
      <li>Install the Anon-Pass extension and open its options.</li>
      <li>Enter the service address <code>${server}</code> and your subscription code.</li>
      <li>Open this page again.</li>
    </ol>
    <p>If you have done that already, your session has ended. Reload the page to start another.</p>
    <p>Anon-Pass does not work in a private window: use an ordinary one.</p>
    ${own?.ownLogin && html`<p>Have an ordinary account? <a href="${own.ownLogin.path}">Sign in</a>.</p>`}`;
  return new Denial(401, `${name} is for subscribers`, advice, challenge(server));
}

export function overLimit(waitMs: number): Denial {
  const advice =
    'This session has asked for more than one reader normally does. Wait a moment and try again.';
  const retryAfter = String(Math.max(1, Math.ceil(waitMs / 1000)));
  return new Denial(429, 'Too much at once', advice, { 'retry-after': retryAfter });
}

export const blocked = (): Denial =>
  new Denial(
    403,
    'This page is closed',
    'Anonymous readers share an account here, so its settings are off limits.',
  );

export const unknownSite = (status = 404): Denial =>
  new Denial(status, 'No such site here', 'This gateway serves only the sites that its operator has listed.');

export const badAddress = (advice: string): Denial => new Denial(400, 'This address cannot be read', advice);

export const tooLarge = (limit: number): Denial =>
  new Denial(413, 'The upload is too large', `The limit is ${limit} bytes.`, { connection: 'close' });

export const unavailable = (): Denial =>
  new Denial(503, 'Try again shortly', 'The gateway cannot complete this request just now.', {
    'retry-after': '1',
  });
