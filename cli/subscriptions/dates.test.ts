import { expect, test } from 'vitest';
import { parseEnd } from './dates.ts';

test.each([
  '2030-01-31',
  '2030/1/31',
  '20300131',
  '31.01.2030',
  '31/1/2030',
  '1/31/2030',
  '31-Jan-30',
  'January 31st, 2030',
  'Thursday, 31 January 2030',
  '2030‑01‑31',
  '2030-01-31 00:00:00',
  '1/31/2030 12:00 AM',
  '2030-02-01T01:00:00+01:00',
])('%s lasts until January is over', (text) => {
  expect(parseEnd(text)).toBe(Date.UTC(2030, 1));
});

test('a time of day is kept', () => {
  expect(['1/31/2030 1:30 PM', '2030-01-31T08:00:00.000-05:30'].map((text) => parseEnd(text))).toEqual(
    Array(2).fill(Date.UTC(2030, 0, 31, 13, 30)),
  );
});

test('an ambiguous date needs its order, and the order is then held to', () => {
  for (const text of ['01/02/2030', '30/01/31']) expect(() => parseEnd(text)).toThrow('--dates');
  expect([parseEnd('01/02/2030', 'dmy'), parseEnd('01/02/2030', 'mdy')]).toEqual([
    Date.UTC(2030, 1, 2),
    Date.UTC(2030, 0, 3),
  ]);
  expect(() => parseEnd('1/31/2030', 'dmy')).toThrow('not a date');
});

test.each(['2030-02-30', '47514', '1900-01-01', 'soon', '2030-01', '2030-01-31 25:00', '########'])(
  '%s is not a date',
  (text) => {
    expect(() => parseEnd(text)).toThrow('not a date');
  },
);
