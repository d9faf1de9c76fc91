/** Writes a configuration with every setting explained, and those left at their defaults commented out. */
import { stringify } from 'yaml';
import { CONFIG_SHAPE, fieldsOf, type Shape } from './shape.ts';

/** A value that the file names and does not hold. */
export class FromFile {
  readonly path: string;

  constructor(path: string) {
    this.path = path;
  }
}

function setting(name: string, value: unknown): string[] {
  if (value instanceof FromFile)
    return [`${name}: !file ${JSON.stringify(value.path).replace(/^"([\w./-]+)"$/, '$1')}`];
  return stringify(
    { [name]: value },
    { lineWidth: 0, blockQuote: false, doubleQuotedAsJSON: true, aliasDuplicateObjects: false },
  )
    .trimEnd()
    .split('\n');
}

function field(name: string, shape: Shape, value: unknown): string[] {
  const comment = shape.description === undefined ? [] : [`# ${shape.description}`];
  if (value === undefined) {
    const lines =
      shape.default === undefined || shape.properties ? [`${name}:`] : setting(name, shape.default);
    return [...comment, ...lines.map((line) => `#${line}`)];
  }
  if (!shape.properties) return [...comment, ...setting(name, value)];
  const inner = fieldsOf(shape).flatMap(([key, part]) =>
    field(key, part, (value as Record<string, unknown>)[key]),
  );
  // A section of nothing but comments would be read as absent, which turns an optional feature off.
  if (shape.default === undefined && inner.every((line) => line.trimStart().startsWith('#')))
    return [...comment, `${name}: {}`];
  return [...comment, `${name}:`, ...inner.map((line) => `  ${line}`)];
}

export function renderConfig(heading: string, values: Record<string, unknown>): string {
  const sections = fieldsOf(CONFIG_SHAPE).map(([name, shape]) => field(name, shape, values[name]).join('\n'));
  return `${[heading, ...sections].join('\n\n')}\n`;
}
