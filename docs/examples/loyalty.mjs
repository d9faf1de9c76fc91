// A shop gives points and takes them back, and cannot tell one customer's visits from another's.
// Usage: node loyalty.mjs TERMINAL_FILE SERVER_ORIGIN CODE
import { readFileSync } from 'node:fs';
import { createAgent } from 'anonpass/agent';
import { nodeChannels, openEmbeddedStore, openHome } from 'anonpass/node';
import { Terminal } from 'anonpass/terminal';

const [file = '', address = '', code = ''] = process.argv.slice(2);

// The till. With a store of its own it needs no network.
const store = await openEmbeddedStore('shop-store');
const till = new Terminal({ file: readFileSync(file, 'utf8'), store });

/** @param {Uint8Array} request */
async function atTheTill(request) {
  const receipt = await till.accept(request);
  if (!('answer' in receipt)) throw new Error('This shop makes no reservations.');
  if (receipt.isFirst && receipt.change < 0) console.log('One free coffee.');
  return receipt.answer;
}

// The customer's phone. A real one would reach the till by NFC or QR codes.
const storage = await openHome('customer-home');
const phone = createAgent({ storage, channels: nodeChannels() });
const { server } = await phone.subscribe(address, code);

for (const offer of [
  await till.offer({ operation: 'accum', amount: 30, description: 'Points for groceries' }),
  await till.offer({ operation: 'spend', amount: 25, description: 'A coffee' }),
]) {
  const { note, balance } = await phone.credits.pay(server, offer, atTheTill);
  console.log(`${note}: the balance is now ${balance}.`);
}

console.log(`Uploaded ${await till.upload()} records.`);
await phone.close();
await Promise.all([storage.close(), store.close()]);
