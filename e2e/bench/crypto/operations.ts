/** Each operation of the core protocol, on the client and on the server. It runs in Node and in browsers. */
import * as anonpass from '../../../wasm-crypto/index.ts';
import type { Operation } from '../measure.ts';

const PERIOD = { epochSeconds: 15, seats: 3, firstEpoch: 120_000_000, lastEpoch: 120_172_800 };

export function coreOperations(): Record<string, Operation> {
  const pair = anonpass.generateKey({ kind: anonpass.KEY_KIND.subscription, ...PERIOD });
  const publicKey = anonpass.decodePublicKey(pair.publicKey);
  const secretKey = anonpass.decodeSecretKey(pair.secretKey);
  const seed = crypto.getRandomValues(new Uint8Array(32));
  const { request, pending } = anonpass.startRegistration(publicKey, seed);
  const response = anonpass.issueCredential(secretKey, request);
  const credential = anonpass.finishRegistration(pending, response);

  const { binding } = anonpass.newSession();
  const claim = (count: number): anonpass.SessionClaim => ({
    binding,
    seat: 1,
    epoch: PERIOD.firstEpoch,
    count,
  });
  const bothSides = (
    name: string,
    make: () => Uint8Array,
    check: (message: Uint8Array) => unknown,
  ): Record<string, Operation> => {
    const bytes = make().length;
    // A new message each time, as a server sees them.
    return {
      [`${name}-client`]: { run: make, bytes },
      [`${name}-server`]: { prepare: make, run: check, bytes },
    };
  };
  const login = (count: number) => () => anonpass.createLogin(credential, claim(count));
  const reup = (count: number) => () => anonpass.createReup(credential, claim(count));
  const verifyLogin = (message: Uint8Array): unknown => anonpass.verifyLogin(secretKey, message);
  const verifyReup = (message: Uint8Array): unknown => anonpass.verifyReup(secretKey, message);
  const loginBytes = login(1)().length;

  return {
    ...bothSides('login', login(1), verifyLogin),
    'login-client-precomputed': {
      prepare: () => anonpass.prepareLogin(credential),
      run: (prepared: anonpass.PreparedLogin) => prepared.finish(claim(1)),
      bytes: loginBytes,
    },
    'login-server-public-key': {
      prepare: login(1),
      run: (message: Uint8Array) => anonpass.verifyLogin(publicKey, message),
      bytes: loginBytes,
    },
    ...bothSides('login-3-epochs', login(3), verifyLogin),
    ...bothSides('reup', reup(1), verifyReup),
    ...bothSides('reup-8-epochs', reup(8), verifyReup),
    'key-check-client': { run: () => anonpass.decodePublicKey(pair.publicKey), bytes: pair.publicKey.length },
    'register-client': {
      run: () => anonpass.finishRegistration(anonpass.startRegistration(publicKey, seed).pending, response),
      bytes: request.length,
    },
    'register-server': { run: () => anonpass.issueCredential(secretKey, request), bytes: response.length },
  };
}
