import * as z from 'zod';
import { paths, PathWithoutQuery } from '../access/path-settings.ts';

const Price = z.strictObject({
  path: PathWithoutQuery.describe('Each path that matches, or lies under it, is an article of its own.'),
  credits: z.int().min(1).max(1_000_000_000),
  parameters: z
    .array(z.string().min(1).max(200).toLowerCase())
    .max(20)
    .default([])
    .describe('Query parameters that choose the article, such as id. Others are ignored.'),
});
export type Price = z.output<typeof Price>;

/** Fields of a site of either kind. */
export const pricing = {
  prices: z.array(Price).max(1000).default([]).describe('Paths that are sold singly, to subscribers too.'),
  articleAssets: paths(PathWithoutQuery).describe(
    'Paths without a price that the buyer of an article may fetch.',
  ),
};
