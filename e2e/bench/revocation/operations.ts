/** Each step of revocation, for a list of a given size. */
import { bytesToHex } from '@noble/hashes/utils.js';
import { times } from '../../../wasm-crypto/bytes.ts';
import { encode, POINT_BYTES, randomScalar, scalar } from '../../../wasm-crypto/curve.ts';
import * as anonpass from '../../../wasm-crypto/index.ts';
import { systemRandom as random } from '../../../wasm-crypto/random.ts';
import * as lists from '../../../wasm-crypto/revocation/index.ts';
import { rootsOf } from '../../../wasm-crypto/revocation/list-polynomial.ts';
import { proveMembership, verifyMembership } from '../../../wasm-crypto/revocation/membership.ts';
import { com } from '../../../wasm-crypto/revocation/pedersen.ts';
import { createToken } from '../../../wasm-crypto/tokens.ts';
import type { Operation } from '../measure.ts';

const PERIOD = { epochSeconds: 15, seats: 3, firstEpoch: 120_000_000, lastEpoch: 120_172_800 };
type Operations = Record<string, Operation>;

export function randomList(handleCount: number, bans: readonly lists.Ban[] = []): lists.RevocationList {
  const handles = times(handleCount, () => ({ handle: `00${bytesToHex(random(31))}`, since: 2, own: true }));
  return new lists.RevocationList(
    lists.encodeList({ version: 2, mode: 'deny', handles, bans: bans.map((ban) => ({ ...ban, since: 2 })) }),
  );
}

/** As in the paper, the polynomial is given. The size includes the commitment to the handle. */
export function argumentOperations(
  name: string,
  mode: lists.ListMode,
  { list, polynomial }: lists.ListWithPolynomial,
): Operations {
  const claim = { mode, F: polynomial, context: list.digest };
  const c_0 = com(mode === 'allow' ? scalar(rootsOf(list)[0]!) : randomScalar(random), randomScalar(random));
  const proof = proveMembership(claim, c_0, random);
  const bytes = POINT_BYTES + proof.length;
  return {
    [`${name}-prove`]: { run: () => proveMembership(claim, c_0, random), bytes },
    [`${name}-verify`]: { run: () => verifyMembership(claim, c_0.point, proof, random), bytes },
  };
}

export class Holder {
  readonly #key: anonpass.SecretKey;
  readonly #credential: anonpass.Credential;

  constructor() {
    this.#key = anonpass.decodeSecretKey(
      anonpass.generateKey({ kind: anonpass.KEY_KIND.revocable, ...PERIOD }).secretKey,
    );
    const { request, pending } = anonpass.startRegistration(this.#key, random(32));
    const clearance = { handle: encode(randomScalar(random)), listVersion: 1 };
    this.#credential = anonpass.finishRegistration(
      pending,
      anonpass.issueCredential(this.#key, request, clearance),
    );
  }

  /** Neither side reads the list. */
  login(): Operations {
    const claim = { binding: anonpass.newSession().binding, seat: 0, epoch: PERIOD.firstEpoch, count: 1 };
    const make = (): Uint8Array => anonpass.createLogin(this.#credential, claim);
    const bytes = make().length;
    return {
      'login-revocable-client': { run: make, bytes },
      'login-revocable-server': {
        prepare: make,
        run: (message: Uint8Array) => anonpass.verifyLogin(this.#key, message),
        bytes,
      },
    };
  }

  /** All that each side does, the client's look at the list and the server's screening included. */
  refresh(handleCount: number, banCount: number): Operations {
    const index = BigInt(PERIOD.firstEpoch);
    const bans = times(banCount, () => ({
      keyId: this.#key.keyId,
      index,
      token: encode(createToken(randomScalar(random), index)),
    }));
    const list = randomList(handleCount, bans);
    const target = { list, polynomial: lists.buildPolynomial(list) };
    const make = (): lists.PendingRefresh =>
      lists.prepareRefresh(this.#credential, target)(PERIOD.firstEpoch);
    const pending = make();
    const answer = (): Uint8Array => {
      lists.screenRefresh(this.#key, pending.request);
      return lists.answerRefresh(this.#key, pending.request, target);
    };
    const [response, bytes] = [answer(), pending.request.length];
    return {
      [`refresh-${banCount}-bans-client`]: { run: () => [make(), pending.finish(response)], bytes },
      [`refresh-${banCount}-bans-server`]: { run: answer, bytes },
    };
  }
}
