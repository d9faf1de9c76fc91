/** Every message that a page can send to the background, and the two calls that pages need. */
import browser from 'webextension-polyfill';
import type { HoldView, Offer, Overview, Problem, ServiceView, Settings, TabView } from './views.ts';

export interface Messages {
  overview(request: object): Overview;
  /** For the popup: what the active tab is to the extension. */
  tab(request: { tabId: number }): TabView;

  /** Reads a descriptor. The page must first have been granted `hostPattern(server)`. */
  inspect(request: { server: string }): Offer;
  /** Also renews, with a new code. The page must first have been granted `Offer.patterns`. */
  subscribe(request: { server: string; code: string }): ServiceView;
  /** Deletes the credentials, and gives the host permissions back. */
  forget(request: { server: string }): void;
  configure(request: { server: string; settings: Partial<Settings> }): void;
  /** Closes the service's tabs, ends the session and, if any tab was open, opens the site's front page. */
  newIdentity(request: { server: string }): void;

  /** For the hold page: `url` is all that follows the first `#` of its own address. */
  hold(request: { url: string }): HoldView;
  /**
   * Logs in, which may mean waiting for a seat, and then takes the sender's tab to `url`: the page itself
   * never navigates. `accept` answers the problem `clock_wrong` or `ordinary_cookies`.
   */
  enter(request: { url: string; accept?: 'clock' | 'cookies' }): void;

  /** The text of a backup file, for every service. */
  exportBackup(request: { passphrase: string }): string;
  /** The text of a file for a second device, which takes `seats` of this device's seats for good. */
  shareSeats(request: { server: string; seats: number; passphrase: string }): string;
  /** Reads either kind of file. The services may then need host permission: see `permitted`. */
  importBackup(request: { text: string; passphrase: string }): ServiceView[];
}

export type MessageType = keyof Messages;
export type RequestOf<Type extends MessageType> = Parameters<Messages[Type]>[0];
export type AnswerOf<Type extends MessageType> = ReturnType<Messages[Type]>;
export type Reply<Value> = { ok: true; value: Value } | { ok: false; problem: Problem };

/** The background sends this whenever a view may have changed. */
export const CHANGED = 'changed';

/** Never rejects. If the background was stopped halfway the problem is `unexpected`, and sending again is safe. */
export async function send<Type extends MessageType>(
  type: Type,
  request: RequestOf<Type>,
): Promise<Reply<AnswerOf<Type>>> {
  try {
    const reply: Reply<AnswerOf<Type>> | undefined = await browser.runtime.sendMessage({ type, request });
    return reply ?? { ok: false, problem: { code: 'unexpected', detail: 'The extension did not answer.' } };
  } catch (error) {
    return { ok: false, problem: { code: 'unexpected', detail: String(error) } };
  }
}

export function onChange(listener: () => void): void {
  browser.runtime.onMessage.addListener((message: unknown) => {
    if (message === CHANGED) listener();
  });
}
