/** What a terminal is given. It holds the secret keys, so whoever steals it can mint credits. */
import * as z from 'zod';
import { toBase64url } from '../../protocol/base64url.ts';
import { AnonPassError } from '../../protocol/errors.ts';
import { parseJson } from '../../protocol/http.ts';
import type { Base } from '../base.ts';
import type { CreditsKey } from './keys.ts';

const TerminalFile = z.object({
  version: z.literal(1),
  terminal: z.string(),
  server: z.url(),
  token: z.string(),
  keys: z.array(z.object({ keyId: z.string(), secretKey: z.base64url(), dropAt: z.int() })),
});
export type TerminalFile = z.infer<typeof TerminalFile>;

export function terminalToken({ vault }: Base, terminal: string): string {
  return `${terminal}:${vault.name('terminal', terminal)}`;
}

export function writeTerminalFile(base: Base, terminal: string, keys: readonly CreditsKey[]): string {
  if (!base.settings.credits?.terminals.includes(terminal)) {
    throw new AnonPassError(
      'not_found',
      'There is no such terminal. Add its id to server.credits.terminals first.',
    );
  }
  const file: TerminalFile = {
    version: 1,
    terminal,
    server: base.settings.origin,
    token: terminalToken(base, terminal),
    keys: keys.map(({ keyId, secretKey, dropAt }) => ({ keyId, secretKey: toBase64url(secretKey), dropAt })),
  };
  return `${JSON.stringify(file, null, 2)}\n`;
}

export function readTerminalFile(text: string): TerminalFile {
  const { data } = TerminalFile.safeParse(parseJson(text));
  if (data) return data;
  throw new AnonPassError('malformed', 'This is not a file from "anonpass credits terminal", version 1.');
}
