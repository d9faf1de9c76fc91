/** What an operator can do. Each call says whether it changed anything; the change is in the list's next version. */
import { AnonPassError } from '../../protocol/errors.ts';
import { MAX_BANS, MAX_HANDLES } from '../../protocol/revocation/http.ts';
import { KEY_KIND } from '../../wasm-crypto/index.ts';
import type { Base } from '../base.ts';
import { cleanReference, Subscriptions, type Repeatable } from '../subscriptions/subscriptions.ts';
import { openHandleKey, type HandleKey, type Subscriber } from './handles.ts';
import { amend, excludedBy, type BansRecord, type RosterRecord, type SubscriberRecord } from './ledger.ts';
import { checkBan, parseReference, referenceOf, unexpiredKeys } from './references.ts';
import { readStatus, type RevocationStatus } from './status.ts';
import { KEYS } from './store-keys.ts';

export class Revocations {
  readonly #base: Base;
  readonly #key: HandleKey;

  constructor(base: Base, key: HandleKey) {
    this.#base = base;
    this.#key = key;
  }

  /** The subscription gets no more credentials from now on, and those that it has stop working. */
  revoke(subscriber: Subscriber, by: 'operator' | 'billing' = 'operator'): Promise<boolean> {
    return this.#amendSubscriber(subscriber, (record) => ({
      ...record,
      revokedBy: record.revokedBy === 'operator' ? 'operator' : by,
    }));
  }

  /** Billing can take back only its own revocations. A credential that was replaced stays revoked. */
  forgive(subscriber: Subscriber, by: 'operator' | 'billing' = 'operator'): Promise<boolean> {
    return this.#amendSubscriber(subscriber, ({ revokedBy, ...record }) =>
      revokedBy === 'operator' && by === 'billing' ? { ...record, revokedBy } : record,
    );
  }

  /** Revokes the subscriber's credentials and code, and returns a new code that works once they no longer do. */
  async reissue(subscriber: Subscriber, options: Repeatable = {}): Promise<string> {
    // The code goes first, or whoever has it could register for the new handle.
    const { code } = await new Subscriptions(this.#base).replaceCode(subscriber.id, options);
    const reissue = this.#base.vault.name('reissue', code);
    await this.#amendSubscriber(subscriber, (record, reissuedIn) =>
      record.reissue === reissue
        ? record
        : {
            handles: [...record.handles, this.#key.handleOf(subscriber, record.handles.length)],
            reissue,
            reissuedIn,
          },
    );
    return code;
  }

  /** Bans all the sessions or none. Their owners are out until their key's period ends. */
  async ban(references: readonly string[]): Promise<boolean> {
    const keys = await unexpiredKeys(this.#base);
    const added = new Map<string, number>();
    for (const ban of references.map(parseReference)) added.set(referenceOf(ban), await checkBan(ban, keys));
    return this.#amendBans((bans) => {
      const all = new Map([...bans.map(({ reference, until }) => [reference, until] as const), ...added]);
      if (all.size > MAX_BANS) {
        throw new AnonPassError(
          'too_large',
          `The list holds ${MAX_BANS} bans at most, and has ${bans.length}. Lift some first.`,
        );
      }
      return [...all].map(([reference, until]) => ({ reference, until }));
    });
  }

  unban(references: readonly string[]): Promise<boolean> {
    const lifted = new Set(references.map(parseReference).map(referenceOf));
    return this.#amendBans((bans) => bans.filter(({ reference }) => !lifted.has(reference)));
  }

  /** Replaces the members, who are named by the references of their subscriptions. Only allow mode reads it. */
  setRoster(references: readonly string[]): Promise<boolean> {
    const handles = new Set(
      references.map((text) => this.#key.handleOf({ id: '', reference: cleanReference(text) }, 0)),
    );
    if (handles.size > MAX_HANDLES) {
      throw new AnonPassError(
        'too_large',
        `A roster has ${MAX_HANDLES.toLocaleString('en-US')} members at most.`,
      );
    }
    return amend<RosterRecord>(this.#base.store, KEYS.roster, () => ({ handles: [...handles].sort() }));
  }

  status(): Promise<RevocationStatus> {
    return readStatus(this.#base);
  }

  #amendSubscriber(
    subscriber: Subscriber,
    edit: (record: SubscriberRecord, revision: number) => SubscriberRecord,
  ): Promise<boolean> {
    const first = this.#key.handleOf(subscriber, 0);
    const weigh = (record: SubscriberRecord | undefined): number => excludedBy(record).length;
    const replace = (
      stored: SubscriberRecord | undefined,
      revision: number,
    ): SubscriberRecord | undefined => {
      const record = edit(stored ?? { handles: [first] }, revision);
      return weigh(record) > 0 ? record : undefined;
    };
    return amend(this.#base.store, KEYS.subscriber(first), replace, weigh);
  }

  #amendBans(edit: (bans: BansRecord['bans']) => BansRecord['bans']): Promise<boolean> {
    const { store, clock } = this.#base;
    return amend<BansRecord>(store, KEYS.bans, (record) => {
      const bans = edit(record?.bans.filter(({ until }) => clock() < until) ?? []);
      return bans.length > 0 ? { bans } : undefined;
    });
  }
}

/** A service stays revocable for as long as it has a revocable key, whatever the setting says now. */
export async function isRevocable(base: Base): Promise<boolean> {
  return (
    base.settings.revocation.enabled ||
    (await unexpiredKeys(base)).some(({ kind }) => kind === KEY_KIND.revocable)
  );
}

/** Throws `conflict` if the service is not revocable. */
export async function revocationsOf(base: Base): Promise<Revocations> {
  if (await isRevocable(base)) return new Revocations(base, await openHandleKey(base));
  throw new AnonPassError(
    'conflict',
    'This service is not revocable. Set server.revocation.enabled to true.',
  );
}
