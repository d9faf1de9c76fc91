import { isUtf8 } from 'node:buffer';
import { readFileSync, statSync } from 'node:fs';
import { EXIT, Failure } from './failure.ts';

const MAX_BYTES = 8 * 1024 * 1024;

const REASONS: Record<string, string> = {
  ENOENT: 'there is no such file',
  EACCES: 'this user may not read it',
};

function decode(bytes: Buffer): string {
  const mark = bytes.toString('hex', 0, 2);
  const encoding = mark === 'fffe' ? 'utf-16le' : mark === 'feff' ? 'utf-16be' : 'utf-8';
  if (encoding === 'utf-8' && (!isUtf8(bytes) || bytes.includes(0))) {
    const lines = bytes.toString('latin1').split('\n');
    const at = lines.findIndex((line) => !isUtf8(Buffer.from(line, 'latin1')) || line.includes('\0'));
    throw new Error(`line ${at + 1} is not UTF-8; save the file in that encoding`);
  }
  return new TextDecoder(encoding, { fatal: true }).decode(bytes);
}

/** A small text file as editors save it: UTF-8 or marked UTF-16, with any line ending. */
export function readTextFile(path: string): string {
  try {
    const stats = statSync(path);
    if (!stats.isFile()) throw new Error('it is not a file');
    if (stats.size > MAX_BYTES) throw new Error('it is larger than 8 MiB');
    return decode(readFileSync(path)).replace(/\r+\n?/g, '\n');
  } catch (error) {
    const { code = '', message } = error as NodeJS.ErrnoException;
    throw new Failure(`Cannot read ${path}: ${REASONS[code] ?? message}.`, EXIT.usage);
  }
}
