import { expect, test } from 'vitest';
import { runCreditsVectors } from './testing/vectors.ts';

test('the vectors of credits hold', async () => {
  const outcomes = await runCreditsVectors();
  expect(outcomes).toHaveLength(26);
  for (const { name, actual, expected } of outcomes) expect.soft(actual, name).toBe(expected);
});
