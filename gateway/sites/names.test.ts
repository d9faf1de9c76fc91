import fc from 'fast-check';
import { expect, it } from 'vitest';
import { isHashed, labelFor, originSpelledBy } from './names.ts';

const NONE = new Set<string>();

it.each([
  ['https://a.b.example', 'a-b-example'],
  ['https://a-b.example', 'a--b-example'],
  ['http://a.b.example', 'a-b-example---http'],
  ['https://a.example:8443', 'a-example---https-8443'],
  ['http://127.0.0.1:3000', '127-0-0-1---http-3000'],
  ['https://xn--p1ai.example', '0---xn----p1ai-example'],
])('names %s %s', (origin, label) => {
  expect([labelFor(origin, NONE), originSpelledBy(label)]).toEqual([label, origin]);
});

it("keeps clear of the operator's labels", () => {
  expect(labelFor('https://daily.example', new Set(['daily-example']))).toBe('daily-example---https');
});

it('gives every origin one label that browsers accept, and that leads back to it', () => {
  const part = fc
    .array(fc.constantFrom('a', '0', '-', '--', 'xn', 'http', 'h', 'longer'), { minLength: 1, maxLength: 8 })
    .map((pieces) => pieces.join('').replace(/^-|-$/g, 'b'));
  const origins = fc
    .tuple(
      fc.constantFrom('http', 'https'),
      fc.array(part, { minLength: 1, maxLength: 5 }),
      fc.constantFrom('', ':80', ':8443'),
    )
    .map(([scheme, parts, port]) => URL.parse(`${scheme}://${parts.join('.')}${port}`)?.origin)
    .filter((origin) => origin !== undefined);
  fc.assert(
    fc.property(origins, (origin) => {
      const label = labelFor(origin, NONE);
      expect(label).toMatch(/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/);
      expect(URL.canParse(`https://${label}.gw.example`)).toBe(true);
      if (!isHashed(label)) expect(originSpelledBy(label)).toBe(origin);
    }),
    { seed: 3, numRuns: 2000 },
  );
});
