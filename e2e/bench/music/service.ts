/** The server or the gateway, as `anonpass serve` runs it, in a process that tells what it has used. */
import { prepareDemo } from '../../../cli/deployment/folder.ts';
import { serve } from '../../../cli/deployment/serve.ts';
import { cpuMs } from '../measure.ts';

const [role, folder, settings] = process.argv.slice(2) as ['server' | 'gateway', string, string];
process.on('disconnect', () => process.exit());
await serve(folder, prepareDemo(folder, JSON.parse(settings) as Parameters<typeof prepareDemo>[1]), role);
process.on('message', (collect) => {
  if (collect) gc!();
  const { rss, heapUsed, external } = process.memoryUsage();
  process.send!({ cpuMs: cpuMs(), rss, live: heapUsed + external });
});
process.send!('ready');
