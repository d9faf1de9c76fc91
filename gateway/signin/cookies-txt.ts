/** Reads the `cookies.txt` that browsers' add-ons, curl and wget write. */
import { Cookie } from 'tough-cookie';

const HTTP_ONLY = /^#HttpOnly_/i;
/** Domain, subdomains too, path, secure, expiry, name, value. Pasting often turns the tabs into spaces. */
const LINE =
  /^\.?(\S+)\s+(true|false)\s+(\/\S*)\s+(true|false)\s+(-?\d+)(?:\.\d+)?\s+(\S+)(?:\s+([\x20-\x7e]*))?$/i;
/** `LINE` would take the value of such a cookie for its name. */
const NAMELESS = /^([^\t]+\t){5}\t[^\t]+$/;
/** Some tools count the expiry in other units; all of those lie beyond this. */
const LATEST_SECONDS = 2 ** 35;

/** Throws an error that names the line at fault and never quotes it. */
export function parseCookiesTxt(text: string): Cookie[] {
  if (/^\s*[[{]/.test(text))
    throw new Error('These cookies are JSON. Export them in the cookies.txt (Netscape) format.');
  const cookies = text.split(/\r\n?|\n/).flatMap((raw, index) => {
    const line = raw.trim().replace(HTTP_ONLY, '');
    if (line === '' || line.startsWith('#')) return [];
    if (NAMELESS.test(line)) throw new Error(`Line ${index + 1} of the cookies has no name. Leave it out.`);
    const [, domain, subdomains, path, secure, seconds, key, value = ''] = LINE.exec(line) ?? [];
    if (domain === undefined) {
      throw new Error(
        `Line ${index + 1} of the cookies is not: domain, TRUE or FALSE, path, TRUE or FALSE, expiry, name, value.`,
      );
    }
    return new Cookie({
      key,
      value,
      domain: domain.toLowerCase(),
      hostOnly: subdomains!.toLowerCase() === 'false',
      path,
      secure: secure!.toLowerCase() === 'true',
      expires: Number(seconds) > 0 ? new Date(Math.min(Number(seconds), LATEST_SECONDS) * 1000) : 'Infinity',
    });
  });
  if (cookies.length === 0) throw new Error('The cookies file holds no cookie.');
  return cookies;
}
