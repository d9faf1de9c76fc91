/** Hands each message to its handler, if it comes from one of the extension's own pages. */
import browser from 'webextension-polyfill';
import { PAGES } from '../addresses.ts';
import type { AnswerOf, MessageType, Reply, RequestOf } from '../messages.ts';
import { problemOf, Refusal } from './refusal.ts';

export type Sender = browser.Runtime.MessageSender;

export type Handlers = {
  [Type in MessageType]: (request: RequestOf<Type>, sender: Sender) => Promise<AnswerOf<Type>>;
};

/** Any site can send a tab to the hold page, so that page gets no more than it needs. */
const FOR_HOLD_PAGE: readonly string[] = ['hold', 'enter'] satisfies MessageType[];

function mayAsk(sender: Sender, type: string): boolean {
  const from = (path: string): boolean => sender.url?.startsWith(browser.runtime.getURL(path)) === true;
  if (sender.id !== browser.runtime.id || !from('pages/')) return false;
  return from(PAGES.hold)
    ? FOR_HOLD_PAGE.includes(type) && sender.frameId === 0
    : !FOR_HOLD_PAGE.includes(type);
}

export function refusePrivateWindow(): never {
  throw new Refusal('private_window', 'Anon-Pass does not work in private windows. Use an ordinary window.');
}

/** `handlers` resolves once the background is up to date. */
export function route(handlers: () => Promise<Handlers>): void {
  async function answer(type: MessageType, request: never, sender: Sender): Promise<Reply<unknown>> {
    try {
      if (!mayAsk(sender, type)) throw new Error('This page may not send that message.');
      return { ok: true, value: await (await handlers())[type](request, sender) };
    } catch (error) {
      return { ok: false, problem: problemOf(error) };
    }
  }
  browser.runtime.onMessage.addListener((message: unknown, sender: Sender) => {
    const { type, request } = message as { type: MessageType; request: never };
    return answer(type, request, sender);
  });
}
