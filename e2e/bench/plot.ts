/** Bar and line charts as SVG, for the docs. */
import { escapeText } from 'entities';
import { figure } from './bench.ts';

/** Longer labels would run into each other along an axis. */
const shortFigure = (value: number): string => (value < 1e6 ? figure(value) : `${figure(value / 1e6)}M`);

export interface BarChart {
  readonly title: string;
  /** A `muted` bar is grey: something that ours is compared with. */
  readonly bars: readonly { readonly label: string; readonly value: number; readonly muted?: boolean }[];
}

export interface Axis {
  readonly label: string;
  readonly log?: boolean;
}

export interface LineChart {
  readonly title: string;
  readonly x: Axis;
  readonly y: Axis;
  readonly lines: readonly {
    readonly label: string;
    readonly points: readonly (readonly [number, number])[];
  }[];
}

export type Chart = BarChart | LineChart;

const WIDTH = 760;
const COLOURS = ['#1f5fbf', '#c2570c', '#15803d', '#9333ea', '#64748b', '#be123c'];

function text(x: number, y: number, content: string, attributes = ''): string {
  return `<text x="${x.toFixed(1)}" y="${y.toFixed(1)}" ${attributes}>${escapeText(content)}</text>`;
}

function frame(title: string, height: number, parts: string[]): string {
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" width="${WIDTH}" role="img" font-family="system-ui, sans-serif" font-size="13" fill="#1e293b">`,
    `<title>${escapeText(title)}</title>`,
    `<rect width="${WIDTH}" height="${height}" fill="#fff"/>`,
    text(16, 28, title, 'font-size="15" font-weight="600"'),
    ...parts,
    '</svg>\n',
  ].join('\n');
}

function drawBars({ title, bars }: BarChart): string {
  const left = 24 + 7 * Math.max(...bars.map(({ label }) => label.length));
  const unit = (WIDTH - left - 70) / Math.max(...bars.map(({ value }) => value));
  const parts = bars.flatMap(({ label, value, muted }, i) => {
    const top = 48 + 28 * i;
    return [
      text(left - 8, top + 15, label, 'text-anchor="end"'),
      `<rect x="${left}" y="${top}" width="${(value * unit).toFixed(1)}" height="20" fill="${muted ? '#94a3b8' : COLOURS[0]}"/>`,
      text(left + value * unit + 6, top + 15, figure(value)),
    ];
  });
  return frame(title, 60 + 28 * bars.length, parts);
}

/** Round values that span the data: powers of ten, or steps of 1, 2 or 5 from zero. */
function ticksFor({ log }: Axis, values: number[]): number[] {
  const most = Math.max(...values) || 1;
  if (log) {
    const first = Math.floor(Math.log10(Math.min(...values)));
    const length = Math.max(2, Math.ceil(Math.log10(most)) - first + 1);
    return Array.from({ length }, (_, i) => 10 ** (first + i));
  }
  const decade = 10 ** Math.floor(Math.log10(most / 6));
  const step = decade * [1, 2, 5, 10].find((multiple) => most <= 6 * multiple * decade)!;
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, i) => i * step);
}

function scaleFor(
  axis: Axis,
  values: number[],
  from: number,
  to: number,
): { ticks: number[]; at(value: number): number } {
  const ticks = ticksFor(axis, values);
  const warp = axis.log ? Math.log : (value: number) => value;
  const [low, high] = [warp(ticks[0]!), warp(ticks.at(-1)!)];
  return { ticks, at: (value) => from + ((warp(value) - low) / (high - low)) * (to - from) };
}

function drawLines(chart: LineChart): string {
  const [left, right, top, bottom] = [80, WIDTH - 200, 64, 350];
  const points = chart.lines.flatMap((line) => line.points);
  const x = scaleFor(
    chart.x,
    points.map(([value]) => value),
    left,
    right,
  );
  const y = scaleFor(
    chart.y,
    points.map(([, value]) => value),
    bottom,
    top,
  );
  const axes = [
    ...y.ticks.map((tick) => `<path d="M${left} ${y.at(tick).toFixed(1)}H${right}" stroke="#e2e8f0"/>`),
    ...y.ticks.map((tick) => text(left - 8, y.at(tick) + 4, figure(tick), 'text-anchor="end"')),
    ...x.ticks.map((tick) => text(x.at(tick), bottom + 20, shortFigure(tick), 'text-anchor="middle"')),
    text((left + right) / 2, bottom + 42, chart.x.label, 'text-anchor="middle"'),
    text(16, top - 14, chart.y.label),
  ];
  const lines = chart.lines.flatMap((line, i) => {
    const colour = COLOURS[i % COLOURS.length]!;
    const places = line.points.map(([a, b]) => [x.at(a).toFixed(1), y.at(b).toFixed(1)]);
    return [
      `<polyline points="${places.join(' ')}" fill="none" stroke="${colour}" stroke-width="2"/>`,
      ...places.map(([cx, cy]) => `<circle cx="${cx}" cy="${cy}" r="3" fill="${colour}"/>`),
      text(right + 20, top + 10 + 22 * i, line.label, `fill="${colour}" font-weight="600"`),
    ];
  });
  return frame(chart.title, bottom + 56, [...axes, ...lines]);
}

export function drawChart(chart: Chart): string {
  return 'bars' in chart ? drawBars(chart) : drawLines(chart);
}
