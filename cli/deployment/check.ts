/** `anonpass check`: everything that `serve` would refuse or warn of, found without listening or writing. */
import { describeGateway } from '../../gateway/describe.ts';
import { EXIT, Failure } from '../failure.ts';
import type { Config } from './config.ts';
import { loadConfig, type Use } from './load.ts';
import { withStore } from './open.ts';
import { configWarnings, storeWarnings } from './warnings.ts';

export interface CheckOptions {
  readonly offline?: boolean;
  readonly strict?: boolean;
  readonly entry?: boolean;
}

function summary({ server, gateway, store }: Config): string[] {
  const sites = gateway ? describeGateway(gateway).sites : [];
  return [
    ...(server ? [`Server   ${server.origin} (${server.name})`] : []),
    ...(gateway ? [`Gateway  ${gateway.origin}`] : []),
    ...sites.map(({ name, origin }) => `Site     ${origin} (${name})`),
    `Store    ${store.redis === undefined ? 'embedded' : 'Redis'}`,
  ];
}

export async function check(
  folder: string,
  use: Use,
  { offline, strict, entry }: CheckOptions,
): Promise<void> {
  const loaded = loadConfig(folder, use);
  const { config } = loaded;
  if (entry) {
    if (!config.gateway) throw new Failure('This deployment has no "gateway" section.', EXIT.usage);
    return console.log(JSON.stringify(describeGateway(config.gateway), null, 2));
  }
  const warnings = configWarnings(loaded, Date.now());
  if (!offline && config.store.redis !== undefined) {
    warnings.push(...(await withStore(folder, config.store, (store) => storeWarnings(config, store))));
  }
  console.log(summary(config).join('\n'));
  for (const warning of warnings) console.error(`Warning: ${warning}`);
  if (strict && warnings.length > 0) throw new Failure('There are warnings.');
  console.log('The configuration is valid.');
}
