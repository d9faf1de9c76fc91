/** Runs the frozen vectors. It uses no test framework, so that Node and a browser run the same code. */
import { bytesToHex, hexToBytes } from '@noble/hashes/utils.js';
import { concat, sized, TYPE, typeTag } from '../bytes.ts';
import { decodeScalar, encode, G, H } from '../curve.ts';
import * as api from '../index.ts';
import { encodeKeyPair } from '../keys.ts';
import { verdict } from './fixture.ts';
import vectors from '../vectors/core-v1.json' with { type: 'json' };

/** What the code did with each vector, and what it should have done. */
export type Outcome = { name: string; actual: string; expected: string };

/** The vectors allow either code; this pins the ones that do not depend on the verifier. */
const MALFORMED = /cut short|version|identity|subgroup|below q|sent as/;

export async function runCoreVectors(): Promise<Outcome[]> {
  await api.initCrypto();
  const outcomes: Outcome[] = [];
  const same = (name: string, actual: Uint8Array, expected: string) =>
    outcomes.push({ name, actual: bytesToHex(actual), expected });
  const toScalar = (hex: string) => decodeScalar(hexToBytes(hex));

  const publicKey = api.decodePublicKey(hexToBytes(vectors.key));
  const { x, y, z } = vectors.secretKey;
  const pair = encodeKeyPair(publicKey, { x: toScalar(x), y: toScalar(y), z: z.map(toScalar), extra: [] });
  const secretKey = api.decodeSecretKey(pair.secretKey);
  same('G', encode(G), vectors.generators.G);
  same('H', encode(H), vectors.generators.H);
  same('key', pair.publicKey, vectors.key);
  same('keyId', publicKey.keyId, vectors.keyId);

  const { d, r, request, response } = vectors.register;
  const pending = concat([typeTag(TYPE.pendingRegistration), sized(publicKey.bytes), hexToBytes(d + r)]);
  const credential = api.finishRegistration(pending, hexToBytes(response));
  const signAgain = () =>
    api.finishRegistration(pending, api.issueCredential(secretKey, hexToBytes(request)));
  outcomes.push({ name: 'registration', actual: verdict(signAgain), expected: 'accepted' });

  const binding = api.bindingOf(hexToBytes(vectors.session.secret));
  same('binding', binding, vectors.session.binding);
  for (const { seat, epoch, token } of vectors.tokens) {
    const login = api.verifyLogin(secretKey, api.createLogin(credential, { binding, seat, epoch, count: 1 }));
    same(`token of seat ${seat} in epoch ${epoch}`, login.tokens[0]!.token, token);
  }

  for (const vector of [...vectors.valid, ...vectors.invalid]) {
    const refusal = MALFORMED.test(vector.name) ? 'malformed' : 'bad_proof';
    const expected = vectors.valid.includes(vector) ? 'accepted' : refusal;
    const verify = vector.call === 'login' ? api.verifyLogin : api.verifyReup;
    for (const [by, key] of Object.entries({ secretKey, publicKey })) {
      const actual = verdict(() => verify(key, hexToBytes(vector.message)));
      outcomes.push({ name: `${vector.call}, ${vector.name}, by ${by}`, actual, expected });
    }
  }
  return outcomes;
}
