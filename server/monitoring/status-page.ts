/** The status page. It has no script: its plots are SVG. */
import { minuteText } from '../../protocol/epochs.ts';
import { html, Html, htmlDocument } from '../../protocol/html.ts';
import type { KeyReport } from '../keys/report.ts';
import type { Sample } from './history.ts';

const WIDTH = 400;
const HEIGHT = 100;

const PLOTS = [
  ['sessions', 'Sessions'],
  ['logins', 'Logins a second'],
  ['reups', 'Re-ups a second'],
  ['refusals', 'Refusals a second'],
] as const;

const STYLE = new Html(`
  :root { color-scheme: light dark; --line: light-dark(#1b6b58, #6fd0b4); --faint: light-dark(#595f5d, #a5adaa); }
  body { font: 16px/1.5 system-ui, sans-serif; max-width: 56rem; margin: 2rem auto; padding: 0 1rem; }
  h1 { margin-bottom: 0; } h2 { margin: 2rem 0 0; font-size: 1.2rem; }
  p, .axis, th { color: var(--faint); } p { margin: 0 0 1rem; }
  .plots { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fit, minmax(min(20rem, 100%), 1fr)); }
  figure { margin: 0; padding: 1rem; border: 1px solid #8885; border-radius: .5rem; }
  figcaption, .axis { display: flex; justify-content: space-between; align-items: baseline; }
  figcaption b { font-size: 1.6rem; } .axis { font-size: .8rem; } .refusals { --line: light-dark(#b3401f, #ff9c7d); }
  svg { width: 100%; overflow: visible; border-bottom: 1px solid #8888; }
  polyline { fill: none; stroke: var(--line); stroke-width: 2; stroke-linejoin: round; }
  table { width: 100%; border-collapse: collapse; } th, td { padding: .4rem .5rem; text-align: left; border-bottom: 1px solid #8885; }
`);

const figure = (value: number): string => value.toLocaleString('en', { maximumFractionDigits: 1 });
const timeOfDay = (sample?: Sample): string =>
  sample ? new Date(sample.timeMs).toISOString().slice(11, 19) : '';

function plot(samples: readonly Sample[], [field, title]: (typeof PLOTS)[number]): Html {
  const values = samples.map((sample) => sample[field]);
  const peak = Math.max(0, ...values);
  const points = values.map((value, i) => {
    const x = (i * WIDTH) / Math.max(1, values.length - 1);
    return `${x.toFixed(1)},${(HEIGHT * (1 - value / (peak || 1))).toFixed(1)}`;
  });
  return html`<figure class="${field}">
    <figcaption>${title} <b>${figure(values.at(-1) ?? 0)}</b></figcaption>
    <svg viewBox="0 0 ${WIDTH} ${HEIGHT}" role="img" aria-label="${title}, with a peak of ${figure(peak)}">
      <polyline points="${points.join(' ')}" />
    </svg>
    <div class="axis">
      <span>${timeOfDay(samples[0])}</span><span>peak ${figure(peak)}</span
      ><span>${timeOfDay(samples.at(-1))}</span>
    </div>
  </figure>`;
}

function keyTable(keys: KeyReport | undefined): Html {
  if (!keys) return html`<p role="alert">The store cannot be reached.</p>`;
  const rows = keys.periodKeys.map(
    (key) =>
      html`<tr>
        <td><code>${key.keyId.slice(0, 12)}</code></td>
        <td>${key.series}</td>
        <td>${key.state}</td>
        <td>${minuteText(key.from)}</td>
        <td>${minuteText(key.until)}</td>
        <td>${key.seats}</td>
        <td><b>${figure(key.holders)}</b></td>
      </tr>`,
  );
  const headings = ['Key', 'For', 'State', 'From', 'Until', 'Seats', 'Holders'];
  return html`<table>
    <tr>
      ${headings.map((heading) => html`<th scope="col">${heading}</th>`)}
    </tr>
    ${rows}
  </table>`;
}

export function statusPage(name: string, samples: readonly Sample[], keys: KeyReport | undefined): Html {
  const body = html`<main>
    <h1>${name}</h1>
    <p>This server over the last half hour. Times are UTC.</p>
    <div class="plots">${PLOTS.map((which) => plot(samples, which))}</div>
    <h2>Keys</h2>
    <p>A key's holders are the crowd in which each of them hides.</p>
    ${keyTable(keys)}
  </main>`;
  return htmlDocument(`${name}: status`, STYLE, body);
}
