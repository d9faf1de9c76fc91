/** Hosts as operators write them: `news.example`, `news.example:8443` or `https://news.example`. */

export type Scheme = 'http' | 'https';

export interface HostRule {
  /** Absent when the rule covers both. */
  readonly scheme: Scheme | undefined;
  readonly hostname: string;
  /** Empty for the scheme's own port. */
  readonly port: string;
}

const LABEL = /^(?!-)[a-z0-9_-]{1,63}(?<!-)$/;

/** Whether a lower-case ASCII name is one that DNS could hold. */
export function isHostname(name: string): boolean {
  return name.length <= 253 && name.split('.').every((label) => LABEL.test(label));
}

export function isAddress(hostname: string): boolean {
  return hostname.startsWith('[') || /^[\d.]+$/.test(hostname);
}

export function isWithin(hostname: string, domain: string): boolean {
  return hostname === domain || hostname.endsWith(`.${domain}`);
}

/** A Host header as a key. The port is left out because a proxy in front may change it. */
export function hostnameIn(host = ''): string {
  return host.toLowerCase().replace(/\.?(:\d+)?$/, '');
}

export function parseHost(text: string): HostRule | undefined {
  const [, written, authority] = /^(?:(https?):\/\/)?([^\s/\\?#@]+)\/?$/i.exec(text) ?? [];
  if (!authority) return undefined;
  const implied = authority.endsWith(':443') ? 'https' : authority.endsWith(':80') ? 'http' : undefined;
  const scheme = (written?.toLowerCase() as Scheme | undefined) ?? implied;
  const url = URL.parse(`${scheme ?? 'http'}://${authority}`);
  if (!url) return undefined;
  const hostname = url.hostname.replace(/\.$/, '');
  return isHostname(hostname) || isAddress(hostname) ? { scheme, hostname, port: url.port } : undefined;
}

/** A domain may be written with a leading `.` or `*.`. It is never an address. */
export function parseDomain(text: string): HostRule | undefined {
  const rule = parseHost(text.replace(/^(https?:\/\/)?\*?\./i, '$1'));
  return rule && !isAddress(rule.hostname) ? rule : undefined;
}

export function formatHost({ scheme, hostname, port }: HostRule): string {
  return `${scheme ? `${scheme}://` : ''}${hostname}${port ? `:${port}` : ''}`;
}

export function originsOf(rule: HostRule): string[] {
  const schemes: Scheme[] = rule.scheme ? [rule.scheme] : ['https', 'http'];
  return schemes.map((scheme) => formatHost({ ...rule, scheme }));
}
