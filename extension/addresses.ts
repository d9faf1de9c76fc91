/** Where the extension's own pages are. */

export const PAGES = {
  popup: 'pages/popup/index.html',
  options: 'pages/options/index.html',
  welcome: 'pages/welcome/index.html',
  /** Followed by `#` and the address that the reader asked for, unescaped and with its own fragment. */
  hold: 'pages/hold/index.html',
} as const;

/** The match pattern for one host. Firefox's patterns take no port, and cookies ignore it. */
export function hostPattern(origin: string): string {
  const { protocol, hostname } = new URL(origin);
  return `${protocol}//${hostname}/*`;
}
