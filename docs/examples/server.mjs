// The server inside a Fastify app of your own. It prints a subscription code once it is listening.
// Usage: MASTER_SECRET=<32 random bytes in base64> node server.mjs SERVER_ORIGIN GATEWAY_ORIGIN
import Fastify from 'fastify';
import { openEmbeddedStore } from 'anonpass/node';
import { anonpassServer, openSubscriptions } from 'anonpass/server';

const [origin = 'http://auth.localhost:8400', gatewayOrigin = 'http://read.localhost:8401'] =
  process.argv.slice(2);

const service = {
  store: await openEmbeddedStore('server-store'),
  masterSecret: Buffer.from(process.env.MASTER_SECRET ?? '', 'base64'),
  settings: { origin, name: 'The Daily' },
};

// Leave request logging off: a log of addresses and times can link readers.
const app = Fastify({ logger: false });
await app.register(anonpassServer, { ...service, gateways: [{ origin: gatewayOrigin, sites: [] }] });
await app.listen({ host: '127.0.0.1', port: Number(new URL(origin).port) });

const subscriptions = await openSubscriptions(service);
console.log((await subscriptions.create({})).code);
