import { expect, test } from 'vitest';
import { html } from './html.ts';

test('text stays text, in content and in attributes, and nested markup stays markup', () => {
  const text = `"'><&`;
  const escaped = '&#34;&#39;&#62;&#60;&#38;';
  expect(html`<p title="${text}">${[html`<b>${text}</b>`, false, 1]}</p>`.markup).toBe(
    `<p title="${escaped}"><b>${escaped}</b>1</p>`,
  );
});
