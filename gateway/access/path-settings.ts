import * as z from 'zod';

export const Path = z
  .string()
  .max(2000)
  .regex(/^\/[^\s#]*$/, 'Expected a path such as /about or /static/*.');

export const PathWithoutQuery = Path.refine(
  (path) => !path.includes('?'),
  'A query is not compared here: leave it out.',
);

export function paths(path: z.ZodString): z.ZodDefault<z.ZodArray<z.ZodString>> {
  return z.array(path).max(1000).default([]);
}
