/** Which seats and epochs a request may ask for. These checks come before the proof, since they cost nothing. */
import { epochAt } from '../../protocol/epochs.ts';
import { AnonPassError } from '../../protocol/errors.ts';
import type { SessionRequest } from '../../wasm-crypto/index.ts';
import type { PublishedKey } from '../keys/keyring.ts';

export const wrongEpoch = (message: string): AnonPassError => new AnonPassError('wrong_epoch', message);

export function lastEpochOf({ epoch, tokens }: SessionRequest): number {
  return epoch + tokens.length - 1;
}

/** Throws `malformed` or `wrong_epoch`. Returns how many epochs from now the request starts. */
export function checkRequest(
  request: SessionRequest,
  key: PublishedKey,
  maxEpochs: number,
  nowMs: number,
): number {
  const current = epochAt(nowMs, key.epochSeconds);
  if (request.seat >= key.seats) throw new AnonPassError('malformed', 'The key has no such seat.');
  if (request.epoch < current) throw wrongEpoch('That epoch is over.');
  if (request.epoch < key.firstEpoch || lastEpochOf(request) > key.lastEpoch)
    throw wrongEpoch("An epoch is outside the key's period.");
  if (lastEpochOf(request) - current >= maxEpochs)
    throw wrongEpoch(`A session may hold at most ${maxEpochs} epochs, counted from now.`);
  return request.epoch - current;
}
