/** Turns whatever a handler threw into one of the protocol's errors, so that no caller sees a 500. */
import { AnonPassError, ERROR_STATUS, isErrorCode, type ErrorCode } from './errors.ts';

export interface Refusal {
  readonly status: number;
  readonly headers: Record<string, string>;
  readonly body: { readonly error: ErrorCode; readonly message: string; readonly now: number };
  /** The cause was neither a refusal nor bad input, so the operator should hear of it. */
  readonly unexpected: boolean;
}

/** The framework's own messages can quote the request, so they are replaced. */
function recognise(thrown: unknown): AnonPassError | undefined {
  if (!(thrown instanceof Error)) return undefined;
  // wasm-crypto imports nothing from here, so its errors are known by their `code`.
  if ('code' in thrown && isErrorCode(thrown.code)) return new AnonPassError(thrown.code, thrown.message);
  const status = 'statusCode' in thrown ? thrown.statusCode : undefined;
  if (status === 413) return new AnonPassError('too_large', 'The request is larger than this call allows.');
  if (status === 415) return new AnonPassError('malformed', 'The body must be sent as application/json.');
  if (typeof status === 'number' && status >= 400 && status < 500) {
    return new AnonPassError('malformed', 'The request is not the JSON that this call takes.');
  }
  return undefined;
}

export function refusalFor(thrown: unknown, nowMs: number): Refusal {
  const known = recognise(thrown);
  const { code, message } = known ?? new AnonPassError('unavailable', 'The service cannot answer just now.');
  const status = ERROR_STATUS[code];
  return {
    status,
    headers: {
      'cache-control': 'no-store',
      ...(status === 503 || status === 429 ? { 'retry-after': '1' } : {}),
    },
    body: { error: code, message, now: nowMs },
    unexpected: known === undefined,
  };
}
