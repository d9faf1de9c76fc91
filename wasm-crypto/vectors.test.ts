import { expect, test } from 'vitest';
import { runCoreVectors } from './testing/core-vectors.ts';

test('the core vectors hold', async () => {
  const outcomes = await runCoreVectors();
  expect(outcomes).toHaveLength(37);
  for (const { name, actual, expected } of outcomes) expect.soft(actual, name).toBe(expected);
});
