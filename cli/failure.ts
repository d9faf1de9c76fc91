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
