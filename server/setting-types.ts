/** Kinds of value that several sections of the settings take. */
import * as z from 'zod';
import { isOrigin } from '../protocol/descriptor.ts';

export const Name = z.string().min(1).max(200);

export const OriginSetting = z
  .string()
  .refine(isOrigin, 'Expected an origin such as https://auth.news.example.');

export const secret = (minLength: number): z.ZodString => z.string().min(minLength).max(1000);

export const BearerToken = secret(16).regex(/^[!-~]+$/, 'Expected printable ASCII without spaces.');
