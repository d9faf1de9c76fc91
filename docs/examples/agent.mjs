// Subscribes, logs in without identity, and reads one page.
// Usage: node agent.mjs SERVER_ORIGIN CODE PAGE_URL
import { createAgent } from 'anonpass/agent';
import { nodeChannels, openHome } from 'anonpass/node';

const [address = '', code = '', url = ''] = process.argv.slice(2);

const storage = await openHome('agent-home');
const channels = nodeChannels();
const agent = createAgent({ storage, channels });

const { server } = await agent.subscribe(address, code);
const session = await agent.connect(server);

// A connection that served two sessions would link them, so the page gets a channel of its own.
const channel = await channels.open({ server });
const headers = { authorization: `AnonPass ${session.secret}` };
const page = await channel.send({ method: 'GET', url, headers, timeoutMs: 30_000, maxBytes: 1_000_000 });
console.log(page.body);

await channel.close();
await agent.disconnect(server);
await agent.close();
await storage.close();
