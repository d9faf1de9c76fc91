import browser from 'webextension-polyfill';

interface RequestEvent<Listener, Rest extends unknown[]> {
  addListener(listener: Listener, ...rest: Rest): void;
  removeListener(listener: Listener): void;
}

/** Chromium turns down a request listener while the extension has no host at all, so it is added again with the first. */
export function listenOnGrantedHosts<Listener, Rest extends unknown[]>(
  event: RequestEvent<Listener, Rest>,
  listener: NoInfer<Listener>,
  ...rest: NoInfer<Rest>
): void {
  event.addListener(listener, ...rest);
  browser.permissions.onAdded.addListener(() => {
    event.removeListener(listener);
    event.addListener(listener, ...rest);
  });
}
