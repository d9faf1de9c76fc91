/** Where the list meets the core protocol: who gets a credential, and which version a session needs. */
import type { Descriptor } from '../../protocol/descriptor.ts';
import { epochAt, epochStartMs } from '../../protocol/epochs.ts';
import { AnonPassError } from '../../protocol/errors.ts';
import { headAt, type ListHead } from '../../protocol/revocation/heads.ts';
import { KEY_KIND, type Clearance, type SessionRequest } from '../../wasm-crypto/index.ts';
import type { Base } from '../base.ts';
import type { BillingEvents } from '../billing/events.ts';
import type { PublishedKey } from '../keys/keyring.ts';
import { readRecord } from '../records.ts';
import type { HandleKey, Subscriber } from './handles.ts';
import type { SubscriberRecord } from './ledger.ts';
import { Revocations } from './revocations.ts';
import { revisionIn, type Schedule } from './schedule.ts';
import type { Shelf } from './shelf.ts';
import { KEYS } from './store-keys.ts';

export interface Enforcing extends Base {
  readonly handleKey: HandleKey;
  readonly schedule: Schedule;
  readonly shelf: Shelf;
}

/** Undefined for a key that is not revocable. It throws on a replica that was not told of the setting. */
export function enforcementOf(
  { revocation }: { revocation?: Enforcement | undefined },
  key: PublishedKey,
): Enforcement | undefined {
  if (key.publicKey[1] !== KEY_KIND.revocable) return undefined;
  if (revocation) return revocation;
  throw new AnonPassError(
    'unavailable',
    'This server has to be restarted before it can serve a revocable key.',
  );
}

export class Enforcement {
  readonly #parts: Enforcing;

  constructor(parts: Enforcing) {
    this.#parts = parts;
  }

  /** The newest version that is announced. */
  get newest(): number | undefined {
    return this.#parts.schedule.view.heads.at(-1)?.version;
  }

  refresh(): Promise<unknown> {
    return this.#parts.schedule.refresh();
  }

  published(): Descriptor['revocation'] {
    const { handleKey, schedule } = this.#parts;
    return { key: handleKey.jwk, versions: [...schedule.view.record!.heads] };
  }

  billingEvents(): BillingEvents {
    const revocations = new Revocations(this.#parts, this.#parts.handleKey);
    return {
      refunded: async (subscription) => void (await revocations.revoke(subscription, 'billing')),
      paidAgain: async (subscription) => void (await revocations.forgive(subscription, 'billing')),
    };
  }

  /** The one version in force from the request's epoch to `lastEpoch`, which a login must show. Throws `stale_list`. */
  async admit(
    { epochSeconds }: PublishedKey,
    { epoch, listVersion }: SessionRequest,
    lastEpoch: number,
  ): Promise<number> {
    const heads = await this.#parts.schedule.settledUpTo(lastEpoch, epochSeconds);
    const [first, last] = [epoch, lastEpoch].map(
      (each) => headAt(heads, epochStartMs(each, epochSeconds))?.version,
    );
    if (first !== undefined && first === last && (listVersion ?? first) === first) return first;
    throw new AnonPassError(
      'stale_list',
      'The credential is not cleared for the version of the list in those epochs.',
    );
  }

  /** What a subscriber's credential is signed with. Throws `revoked`, or `too_early` if it only has to wait. */
  async clear(
    subscriber: Subscriber,
    { epochSeconds }: PublishedKey,
  ): Promise<Clearance & { generation: number }> {
    const { store, handleKey, schedule, shelf, clock } = this.#parts;
    const first = handleKey.handleOf(subscriber, 0);
    const record = await readRecord<SubscriberRecord>(store, KEYS.subscriber(first));
    if (record?.revokedBy) throw new AnonPassError('revoked', 'The subscription has been revoked.');
    const replaced = (record?.handles ?? [first]).map((hex) => Buffer.from(hex, 'hex'));
    const handle = replaced.pop()!;

    const { heads, basis, record: announced } = await schedule.refresh();
    const inForce = headAt(heads, epochStartMs(epochAt(clock(), epochSeconds), epochSeconds)) ?? heads[0]!;
    // A reissue waits until no version to come admits the old handle, or both could be refreshed to that one.
    const unannounced = revisionIn(announced!.basis) < (record?.reissuedIn ?? 0);
    const clearsFrom = async (head: ListHead): Promise<boolean> => {
      for (const { digest } of replaced.length > 0 ? heads.slice(heads.indexOf(head)) : []) {
        const list = await shelf.list(digest);
        if (replaced.some((old) => list.admits(old))) return false;
      }
      return !unannounced && (await shelf.list(head.digest)).admits(handle);
    };

    if (await clearsFrom(inForce))
      return { handle, listVersion: inForce.version, generation: replaced.length };
    const newest = heads.at(-1)!;
    if (await clearsFrom(newest)) {
      throw new AnonPassError(
        'too_early',
        `The code works from ${new Date(newest.from * 1000).toISOString()}.`,
      );
    }
    if (announced?.basis !== basis)
      throw new AnonPassError('too_early', "The service's list is about to change. Try again later.");
    throw new AnonPassError('revoked', "The service's list does not admit this subscription.");
  }
}
