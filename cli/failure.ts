export const EXIT = {
  /** The command was understood, and was refused or could not be done. */
  failed: 1,
  /** The arguments, the configuration or an input file are at fault. */
  usage: 2,
} as const;

/** Ends a command with a message for its user and no stack trace. */
export class Failure extends Error {
  readonly exitCode: number;

  constructor(message: string, exitCode: number = EXIT.failed) {
    super(message);
    this.exitCode = exitCode;
  }
}

const UNWRITABLE: Record<string, string> = {
  ENOENT: 'there is no such folder',
  EACCES: 'this user may not write there',
  EEXIST: 'it exists already',
  ENOSPC: 'the disk is full',
};

/** Names the file that the user asked for, which the system's message may not. */
export function cannotWrite(path: string, error: unknown): Failure {
  const { code, message } = error as NodeJS.ErrnoException;
  return new Failure(`Cannot write ${path}: ${UNWRITABLE[code ?? ''] ?? code ?? message}.`, EXIT.usage);
}
