/** Why bytes were refused. The message names the field or the check, and never quotes a value. */
export class CryptoError extends Error {
  override readonly name = 'CryptoError';
  readonly code: 'malformed' | 'bad_proof';

  constructor(code: 'malformed' | 'bad_proof', message: string) {
    super(message);
    this.code = code;
  }
}

export function malformed(message: string): CryptoError {
  return new CryptoError('malformed', message);
}

export function badProof(message: string): CryptoError {
  return new CryptoError('bad_proof', message);
}
