import * as z from 'zod';
import { OriginSetting, secret } from '../setting-types.ts';

export const RevocationSettings = z
  .strictObject({
    enabled: z
      .boolean()
      .default(false)
      .describe('Make keys revocable. A change applies to keys not yet published.'),
    mode: z
      .enum(['deny', 'allow'])
      .default('deny')
      .describe('Whether the list names the revoked (deny), or the members of a roster (allow).'),
    intervalSeconds: z
      .int()
      .min(1)
      .max(30 * 86_400)
      .default(900)
      .describe('The least time between two versions of the list. Every reader refreshes once for each.'),
    workers: z
      .int()
      .min(1)
      .max(256)
      .default(1)
      .describe('Further threads, which verify refreshes and nothing else.'),
    handleKey: secret(32)
      .optional()
      .describe('A secret that sister services share. It cannot be changed later.'),
    sisters: z
      .array(OriginSetting)
      .max(16)
      .default([])
      .describe('The servers whose handle lists are taken in.'),
  })
  .describe('Revoke subscriptions and ban sessions before their period ends.');
export type RevocationSettings = z.output<typeof RevocationSettings>;
