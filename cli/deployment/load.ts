/** Reads and checks anonpass.yaml. Each problem names its line and its setting, and never quotes a value. */
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type * as z from 'zod';
import { EXIT, Failure } from '../failure.ts';
import { readTextFile } from '../text-file.ts';
import { Config } from './config.ts';
import { CONFIG_SHAPE, fieldsOf, shapesAt } from './shape.ts';
import { YamlReader, type Path, type Problem } from './yaml-reader.ts';

export const CONFIG_FILE = 'anonpass.yaml';
const MAX_SHOWN = 20;

/** What each use leaves unread, so that it needs no access to the secrets in there. */
const SKIPPED = {
  all: [],
  server: ['listen.gateway'],
  gateway: ['server', 'otherGateways', 'keys.master', 'listen.server'],
  command: ['server.stripe', 'server.oidc', 'gateway', 'otherGateways', 'listen', 'keys.adminToken'],
} as const;
export type Use = keyof typeof SKIPPED;
/** The parts that a process runs. */
export type Role = Exclude<Use, 'command'>;

export interface Loaded {
  readonly config: Config;
  /** The files that values came from, by setting. */
  readonly files: ReadonlyMap<string, string>;
}

export function loadConfig(folder: string, use: Use = 'all', env: NodeJS.ProcessEnv = process.env): Loaded {
  const file = join(folder, CONFIG_FILE);
  if (!existsSync(file)) {
    throw new Failure(`There is no ${file}. Run "anonpass init", or name a folder with --data.`, EXIT.usage);
  }
  return parseConfig(readTextFile(file), file, use, env);
}

export function parseConfig(text: string, file: string, use: Use, env: NodeJS.ProcessEnv): Loaded {
  const reader = new YamlReader(env, SKIPPED[use]);
  const input = reader.read(text, file) ?? {};
  if (reader.problems.length > 0) throw failureFor(reader.problems);
  const result = Config.safeParse(input, { error: plainerMessage });
  if (result.success) return { config: result.data, files: reader.files };
  throw failureFor(
    result.error.issues.flatMap(explain).map((one) => ({ ...one, place: reader.placeOf(one.path) })),
  );
}

export function requirePart(config: Config, role: Role): void {
  const wanted = role === 'all' ? (['server', 'gateway'] as const) : [role];
  if (wanted.some((part) => config[part] !== undefined)) return;
  throw new Failure(`This deployment has no "${wanted.join('" or "')}" section.`, EXIT.usage);
}

const KINDS: Record<string, string> = {
  object: 'a section of indented settings',
  array: 'a list',
  string: 'text',
  number: 'a number, in digits only',
  int: 'a whole number',
  boolean: 'true or false',
};

function plainerMessage(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code !== 'invalid_type') return undefined;
  return issue.input === undefined
    ? 'This is required.'
    : `Expected ${KINDS[issue.expected] ?? issue.expected}.`;
}

function explain(issue: z.core.$ZodIssue): Omit<Problem, 'place'>[] {
  if (issue.code === 'invalid_union' && issue.errors.length > 0) {
    const reasons = issue.errors.flatMap((errors) => errors.slice(0, 1).flatMap(explain));
    const message = reasons.map(({ path, message }) => [...path, message].join(': ')).join(' Or: ');
    return [{ path: issue.path, message }];
  }
  if (issue.code !== 'unrecognized_keys') return [issue];
  return issue.keys.map((key) => ({ path: [...issue.path, key], message: unknownSetting(issue.path, key) }));
}

function unknownSetting(section: Path, key: string): string {
  const known = section
    .reduce(shapesAt, [CONFIG_SHAPE])
    .flatMap((shape) => fieldsOf(shape).map(([name]) => name));
  const bare = (name: string): string => name.toLowerCase().replace(/[^a-z]|s$/g, '');
  const meant = known.find((name) => bare(name) === bare(key));
  if (meant !== undefined) return `There is no such setting. Write ${meant}.`;
  return `There is no such setting.${known.length > 0 ? ` This section has ${[...new Set(known)].join(', ')}.` : ''}`;
}

function failureFor(problems: Problem[]): Failure {
  const lines = problems.slice(0, MAX_SHOWN).map(({ place, path, message }) => {
    // Without the space after its colon, a value is read as part of the name.
    const setting = path
      .map((step) =>
        String(step)
          .replace(/(?<=[:=\s]).*/s, '…')
          .slice(0, 60),
      )
      .join('.');
    return [place, setting, message].filter((part) => part !== '').join(': ');
  });
  if (problems.length > MAX_SHOWN) lines.push(`and ${problems.length - MAX_SHOWN} more.`);
  return new Failure(`The configuration cannot be used.\n${lines.join('\n')}`, EXIT.usage);
}
