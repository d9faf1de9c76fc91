// A charging point reserves credits, and then settles a cost, or a reward, that is known only afterwards.
// Usage: node charging.mjs TERMINAL_FILE SERVER_ORIGIN CODE
import { readFileSync } from 'node:fs';
import { createAgent } from 'anonpass/agent';
import { nodeChannels, openEmbeddedStore, openHome } from 'anonpass/node';
import { Terminal } from 'anonpass/terminal';

const [file = '', address = '', code = ''] = process.argv.slice(2);

const store = await openEmbeddedStore('charger-store');
const point = new Terminal({ file: readFileSync(file, 'utf8'), store });
// A car that drove off without its answer pays the whole reserve, and can still collect the answer later.
await point.settleAbandoned(24 * 3_600_000);

/**
 * @param {Uint8Array} request
 * @param {number} meterReading The kWh that flow into the car once the reserve is in place.
 */
async function charge(request, meterReading) {
  const accepted = await point.accept(request);
  if ('answer' in accepted) return accepted.answer; // Declined, or settled already.
  return (await point.settle(accepted.offer, -meterReading)).answer;
}

const storage = await openHome('customer-home');
const car = createAgent({ storage, channels: nodeChannels() });
const { server } = await car.subscribe(address, code);

// The car takes 7 kWh by night, and gives 2 back to the grid at the evening peak.
for (const meterReading of [7, -2]) {
  const offer = await point.offer({
    operation: 'reserve',
    amount: 10,
    description: 'Up to 10 kWh, either way',
  });
  const { change, balance } = await car.credits.pay(server, offer, (request) =>
    charge(request, meterReading),
  );
  console.log(`Settled at ${change}: the balance is now ${balance}.`);
}

console.log(`Uploaded ${await point.upload()} records.`);
await car.close();
await Promise.all([storage.close(), store.close()]);
