/** The site, or the server or gateway as `anonpass serve` runs it, in a process that tells what it has used. */
import { prepareDemo } from '../../../cli/deployment/folder.ts';
import { serve } from '../../../cli/deployment/serve.ts';
import { cpuMs } from '../measure.ts';
import { startSite } from './site.ts';
import type { Role } from './station.ts';

const [role, folder, settings] = process.argv.slice(2) as [Role, string, string];
process.on('disconnect', () => process.exit());
const config = prepareDemo(folder, JSON.parse(settings) as Parameters<typeof prepareDemo>[1]);
await (role === 'site' ? startSite(config.gateway!.sites[0]!.url) : serve(folder, config, role));
process.on('message', (collect) => {
  // The buffers that one collection finds dead are not counted as freed until the next.
  if (collect) for (let round = 0; round < 2; round++) gc!();
  const { rss, heapUsed, external } = process.memoryUsage();
  process.send!({ cpuMs: cpuMs(), rss, live: heapUsed + external });
});
process.send!('ready');
