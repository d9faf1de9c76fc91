/** A client that follows docs/protocol.md and shares no code with the product, not even the curve library. */
import { createHash, randomBytes } from 'node:crypto';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { bls12_381 as bls } from '@noble/curves/bls12-381.js';

const { Fr } = bls.fields;
const G1 = bls.G1.Point;
const G = G1.BASE;
type Point = typeof G;

const int = (value: number | bigint, bytes: number) =>
  Buffer.from(value.toString(16).padStart(2 * bytes, '0'), 'hex');
const reduce = (bytes: Buffer) => BigInt(`0x${bytes.toString('hex')}`) % Fr.ORDER;
const draw = () => reduce(randomBytes(64));
const sha256 = (bytes: Uint8Array) => createHash('sha256').update(bytes).digest();
const bytesOf = (points: Point[]) => Buffer.concat(points.map((point) => point.toBytes()));
const pointAt = (bytes: Buffer, offset: number) => G1.fromBytes(bytes.subarray(offset, offset + 48));
const combine = (bases: Point[], scalars: bigint[]) =>
  bases.map((P, j) => P.multiply(scalars[j])).reduce((a, b) => a.add(b));

/** Each equation is given by its bases, which go with the first witnesses. */
function withProof(label: string, body: Buffer, witnesses: bigint[], equations: Point[][]) {
  const k = witnesses.map(draw);
  const commitments = bytesOf(equations.map((bases) => combine(bases, k)));
  const c = reduce(
    createHash('sha512').update(int(label.length, 1)).update(label).update(body).update(commitments).digest(),
  );
  const responses = witnesses.map((w, j) => Fr.add(k[j], Fr.mul(c, w)));
  return Buffer.concat([body, ...[c, ...responses].map((scalar) => int(scalar, 32))]).toString('base64url');
}

export function call(url: string, { method = 'GET', headers = {}, body = undefined as unknown } = {}) {
  const { host, port, pathname } = new URL(url);
  const json = body === undefined ? {} : { 'content-type': 'application/json' };
  const options = {
    host: '127.0.0.1',
    port,
    path: pathname,
    method,
    agent: false,
    headers: { host, ...json, ...headers },
  };
  return new Promise<{ status: number; headers: any; text: string; json: any }>((resolve, reject) => {
    request(options, (response) => {
      text(response).then((content) => {
        const parsed = response.headers['content-type']?.includes('json') ? JSON.parse(content) : undefined;
        resolve({ status: response.statusCode!, headers: response.headers, text: content, json: parsed });
      }, reject);
    })
      .on('error', reject)
      .end(typeof body === 'string' || body === undefined ? body : JSON.stringify(body));
  });
}

export const post = (url: string, body: unknown, headers = {}) =>
  call(url, { method: 'POST', body, headers });

export async function subscribe(server: string, code: string) {
  const descriptor = (await call(`${server}/.well-known/anonpass`)).json;
  const key = descriptor.keys.map((k) => Buffer.from(k, 'base64url')).find((k) => k[1] === 1);
  const [keyId, epochSeconds, X1, Z1] = [
    sha256(key),
    key.readUInt32BE(2),
    pointAt(key, 23),
    pointAt(key, 71),
  ];
  const [d, r] = [draw(), draw()];
  const body = Buffer.concat([Buffer.of(1, 1), keyId, combine([G, Z1], [d, r]).toBytes()]);
  const registration = { message: withProof('anonpass/1/register', body, [d, r], [[G, Z1]]) };
  const answer = await post(`${server}/anonpass/v1/register`, registration, {
    authorization: `Bearer ${code}`,
  });
  if (answer.status !== 200) throw new Error(answer.json.error);
  const [A, B0, B1, C] = [0, 48, 96, 144].map((offset) =>
    pointAt(Buffer.from(answer.json.signature, 'base64url'), offset),
  );

  const tokens = (seat: number, epoch: number, count: number) =>
    Array.from({ length: count }, (_, n) =>
      G.multiply(Fr.inv(Fr.add(d, (BigInt(seat) << 48n) + BigInt(epoch + n)))),
    );

  return {
    epoch: async () => Math.floor((await call(`${server}/anonpass/v1/time`)).json.now / 1000 / epochSeconds),
    session(seat: number) {
      const secret = randomBytes(32);
      const head = (type: number, epoch: number, count: number) =>
        Buffer.concat([
          Buffer.of(1, type),
          keyId,
          sha256(secret),
          int(seat, 1),
          int(epoch, 8),
          int(count, 1),
        ]);
      return {
        secret: secret.toString('base64url'),
        login(epoch: number, count = 1) {
          const [rho, s, T] = [draw(), draw(), tokens(seat, epoch, count)];
          const bases = [B0.multiply(rho), B1.multiply(rho), G];
          const shown = [
            A.multiply(rho),
            bases[0],
            bases[1],
            combine(bases, [d, r, s]),
            combine([C, X1], [rho, s]),
          ];
          const body = Buffer.concat([head(2, epoch, count), bytesOf([...shown, ...T])]);
          return {
            message: withProof('anonpass/1/login', body, [d, r, s], [bases, ...T.map((token) => [token])]),
          };
        },
        reup(epoch: number, count = 1) {
          const T = tokens(seat, epoch, count + 1);
          const body = Buffer.concat([head(3, epoch, count), bytesOf(T)]);
          return {
            message: withProof(
              'anonpass/1/reup',
              body,
              [d],
              T.map((token) => [token]),
            ),
          };
        },
      };
    },
  };
}
