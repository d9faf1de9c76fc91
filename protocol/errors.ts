/** Every refusal that crosses the wire, with its HTTP status. */
export const ERROR_STATUS = {
  malformed: 400,
  unknown_key: 400,
  bad_code: 401,
  bad_ticket: 401,
  unauthorized: 401,
  payment_required: 402,
  bad_proof: 403,
  not_logged_in: 403,
  subscription_ended: 403,
  revoked: 403,
  not_found: 404,
  wrong_epoch: 409,
  too_early: 409,
  already_logged_in: 409,
  already_registered: 409,
  already_spent: 409,
  stale_list: 409,
  conflict: 409,
  too_large: 413,
  rate_limited: 429,
  unavailable: 503,
} as const;

export type ErrorCode = keyof typeof ERROR_STATUS;

export function isErrorCode(value: unknown): value is ErrorCode {
  return typeof value === 'string' && Object.hasOwn(ERROR_STATUS, value);
}

/** A refusal. Its message is shown to people and may be logged, so it never quotes the input. */
export class AnonPassError extends Error {
  override readonly name = 'AnonPassError';
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}
