// @ts-nocheck The packages are installed only when the benchmark runs.
/** Privacy Pass, with one token for one login. Its tokens can be handed to anyone, so it limits no sharing. */
import { Oprf } from '@cloudflare/voprf-ts';
import { CryptoNoble } from '@cloudflare/voprf-ts/crypto-noble';

// The faster of its two back ends. It has to be chosen before the next package loads.
Oprf.Crypto = CryptoNoble;
const { privateVerif, publicVerif } = await import('@cloudflare/privacypass-ts');

async function lifeOfToken(name, { issuer, origin, newClient, publicKey }) {
  const challenge = origin.createTokenChallenge(issuer.name, new Uint8Array(32));
  async function ask() {
    const client = newClient();
    return { client, request: await client.createTokenRequest(challenge, publicKey) };
  }
  async function answered() {
    const { client, request } = await ask();
    return { client, response: await issuer.issue(request) };
  }
  const { client, response } = await answered();
  const token = await client.finalize(response);
  async function redeem() {
    if (!(await issuer.verify(token))) throw new Error('The token does not verify.');
  }
  const { request } = await ask();
  return {
    [`${name}-request-client`]: { run: ask, bytes: request.serialize().length },
    [`${name}-finalize-client`]: { prepare: answered, run: (each) => each.client.finalize(each.response) },
    [`${name}-issue-server`]: { run: () => issuer.issue(request), bytes: response.serialize().length },
    [`${name}-redeem-server`]: { run: redeem, bytes: token.serialize().length },
  };
}

/** @returns {Promise<Record<string, import('../../measure.ts').Operation>>} */
export async function operations() {
  const voprf = await privateVerif.keyGen();
  const mode = publicVerif.BlindRSAMode.PSS;
  const rsa = await publicVerif.Issuer.generateKey(mode, {
    modulusLength: 2048,
    publicExponent: Uint8Array.of(1, 0, 1),
  });
  const blindRsa = await lifeOfToken('privacy-pass-rsa', {
    issuer: new publicVerif.Issuer(mode, 'issuer.example', rsa.privateKey, rsa.publicKey),
    origin: new publicVerif.Origin(mode),
    newClient: () => new publicVerif.Client(mode),
    publicKey: await publicVerif.getPublicKeyBytes(rsa.publicKey),
  });
  return {
    ...(await lifeOfToken('privacy-pass-voprf', {
      issuer: new privateVerif.Issuer('issuer.example', voprf.privateKey, voprf.publicKey),
      origin: new privateVerif.Origin(),
      newClient: () => new privateVerif.Client(),
      publicKey: voprf.publicKey,
    })),
    // The package signs in JavaScript, which says little about what RSA costs. Redeeming is native.
    'privacy-pass-rsa-redeem-server': blindRsa['privacy-pass-rsa-redeem-server'],
  };
}
