/** What the tracking server can make of the protocol's own calls. */
import { PATHS } from '../../../protocol/http.ts';
import type { Front, Seen } from '../support/front.ts';
import type { Press } from '../support/press.ts';
import type { Reader } from '../support/reader.ts';
import type { Links } from './probes.ts';

/** Expects a registration and then two logins, each followed by a call to the gateway. */
export function linksBetweenCalls(front: Front): Links {
  const [registration, ...logins] = [...front.calls(PATHS.register), ...front.calls(PATHS.login)] as [
    Seen,
    Seen,
    Seen,
  ];
  const starts = [registration, ...logins];
  const atGateway = front.seen.filter(({ url }) => url.hostname.includes('gateway'));
  const origins = starts.map(({ headers }) => headers.origin).filter(Boolean);
  return {
    'Origin header': new Set(origins).size < origins.length,
    'TCP connection': new Set(starts.map(({ connection }) => connection)).size < starts.length,
    'HTTP/2 coalescing': atGateway.some(({ connection }) => connection === registration.connection),
    'TLS resumption': logins.some(({ resumed }) => resumed),
  };
}

/** The same calls as an extension would make them that just used `fetch`. The second login is on a new connection. */
export async function callPlainly(reader: Reader, { front, server, gateway }: Press): Promise<void> {
  front.dropConnections();
  front.tamper = () => ({ headers: { 'access-control-allow-origin': '*' } });
  const post = (url: string) =>
    reader.driver.inExtension(
      `fetch('${url}', { method: 'POST', credentials: 'omit' }).then(({ ok }) => ok)`,
    );
  for (const url of [server + PATHS.register, server + PATHS.login, gateway + PATHS.session]) await post(url);
  front.dropConnections();
  await post(server + PATHS.login).catch(() => post(server + PATHS.login));
  front.tamper = undefined;
}
