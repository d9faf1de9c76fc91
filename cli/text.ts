/** Text from a server or a file is shown as text, and never obeyed by the terminal. */

export function printable(text: string): string {
  return text.replace(/\p{C}/gu, ' ');
}

/** JSON escapes only the first 32 control characters by itself. */
export function printableJson(value: unknown): string {
  const escape = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return JSON.stringify(value).replace(/\p{C}/gu, (found) => found.split('').map(escape).join(''));
}

/** A value as an error message quotes it, shortened. */
export const quoted = (value: string): string => JSON.stringify(value.slice(0, 80)).replace(/\p{C}/gu, '?');
