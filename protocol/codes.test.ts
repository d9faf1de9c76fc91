import { expect, test } from 'vitest';
import { readVoucher } from './codes.ts';

const code = '7K2M01ABCDEFGHJKMNPQRSTV';

test.each([
  [`50-${code}`, { amount: 50, code }],
  [' 5o – 7k2m-oLab cdef-ghjk-mnpq-rstv\n', { amount: 50, code }],
  [code, undefined],
  [`0-${code}`, undefined],
  [`5A-${code}`, undefined],
  [`${'9'.repeat(16)}-${code}`, undefined],
])('the voucher %j', (typed, read) => expect(readVoucher(typed)).toEqual(read));
