import * as z from 'zod';
import { BearerToken, Name } from '../setting-types.ts';

export const TurnstileSettings = z.strictObject({
  epochs: z.int().min(2).max(255).default(3).describe('For how many epochs a scan locks a pass.'),
  gates: z
    .array(z.strictObject({ name: Name, token: BearerToken }))
    .max(10_000)
    .default([])
    .describe('The gates that may scan, each with its bearer token.'),
});
export type TurnstileSettings = z.output<typeof TurnstileSettings>;
