import type { FastifyPluginAsync } from 'fastify';
import type { GatewayOptions } from './options.ts';

export { describeGateway } from './describe.ts';
export type { GatewayOptions } from './options.ts';
export { GatewaySettings } from './settings.ts';

export const gateway: FastifyPluginAsync<GatewayOptions> = async () => {};
