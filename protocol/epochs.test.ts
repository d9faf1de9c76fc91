import { expect, test } from 'vitest';
import { epochAt, epochEndMs, periodsOverlap } from './epochs.ts';

test('an epoch ends where the next begins', () => {
  expect([epochAt(epochEndMs(7, 15) - 1, 15), epochAt(epochEndMs(7, 15), 15)]).toEqual([7, 8]);
});

test('periods are compared in seconds, whatever their epochs', () => {
  const firstMinute = { epochSeconds: 15, firstEpoch: 0, lastEpoch: 3 };
  expect(periodsOverlap(firstMinute, { epochSeconds: 60, firstEpoch: 1, lastEpoch: 2 })).toBe(false);
  expect(periodsOverlap(firstMinute, { epochSeconds: 10, firstEpoch: 5, lastEpoch: 9 })).toBe(true);
});
