// Both sides of the protocol in one process: a key, a registration, a login and a re-up.
import { randomBytes } from 'node:crypto';
import * as anonpass from 'anonpass/crypto';

await anonpass.initCrypto();

// The server makes a key for one subscription period, and publishes half of it.
const kind = anonpass.KEY_KIND.subscription;
const pair = anonpass.generateKey({ kind, epochSeconds: 15, seats: 1, firstEpoch: 100, lastEpoch: 199 });
const secretKey = anonpass.decodeSecretKey(pair.secretKey);

// The reader has a secret signed, which the server never sees.
const publicKey = anonpass.decodePublicKey(pair.publicKey);
const { request, pending } = anonpass.startRegistration(publicKey, randomBytes(32));
const credential = anonpass.finishRegistration(pending, anonpass.issueCredential(secretKey, request));

// A login shows one token for the epoch. A re-up links it to the next epoch's.
const claim = { binding: anonpass.newSession().binding, seat: 0, epoch: 100, count: 1 };
const login = anonpass.verifyLogin(secretKey, anonpass.createLogin(credential, claim));
const reup = anonpass.verifyReup(secretKey, anonpass.createReup(credential, claim));
console.log(`Logged in for epoch ${login.epoch}, and renewed for epoch ${reup.tokens.at(-1)?.epoch}.`);

// A second session on that seat cannot avoid the same token, by which a server refuses it.
const rival = { ...claim, binding: anonpass.newSession().binding };
const second = anonpass.verifyLogin(secretKey, anonpass.createLogin(credential, rival));
console.log(`Same token: ${String(second.tokens[0]?.token) === String(login.tokens[0]?.token)}`);
