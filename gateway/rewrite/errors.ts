/** The upstream's body is not what its headers say, or is past a limit. The message can be shown to a reader. */
export class BadBodyError extends Error {
  override readonly name = 'BadBodyError';
}
