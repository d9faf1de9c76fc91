/** What `anonpass subscriptions` does, apart from the import. */
import { AnonPassError } from '../../protocol/errors.ts';
import { subscriptionLink } from '../../server/subscriptions/codes.ts';
import type { Status, Subscription } from '../../server/subscriptions/subscription.ts';
import {
  openSubscriptions,
  type Issued,
  type Subscriptions,
  type Term,
} from '../../server/subscriptions/subscriptions.ts';
import { viewOf } from '../../server/subscriptions/view.ts';
import type { DataOption } from '../deployment/data-option.ts';
import { withService } from '../deployment/open.ts';
import { EXIT, Failure } from '../failure.ts';
import { quoted } from './csv-row.ts';
import { parseEnd, type DateOrder } from './dates.ts';
import { importFile, type ImportOptions } from './import.ts';
import { print } from './output.ts';
import { show } from './show.ts';

export interface Options extends DataOption, ImportOptions {
  readonly json?: boolean;
  readonly days?: number;
  readonly count?: number;
  readonly reference?: string;
  readonly status?: Status;
}

function withSubscriptions(
  options: Options,
  work: (subscriptions: Subscriptions, origin: string) => Promise<void>,
): Promise<void> {
  return withService(options.data, async (service) =>
    work(await openSubscriptions(service), service.settings.origin),
  ).catch((error: unknown) => {
    throw error instanceof AnonPassError && error.code === 'malformed'
      ? new Failure(error.message, EXIT.usage)
      : error;
  });
}

function termOf({
  until,
  days,
  dates,
}: {
  until?: string | undefined;
  days?: number;
  dates?: DateOrder | undefined;
}): Term {
  try {
    return until === undefined ? { days } : { until: parseEnd(until, dates) };
  } catch (error) {
    throw new Failure(`--until ${quoted(until!)} ${(error as Error).message}.`, EXIT.usage);
  }
}

async function named(subscriptions: Subscriptions, name: string): Promise<Subscription> {
  const found = await subscriptions.find(name);
  if (!found) throw new Failure('No subscription has that id, reference or code.');
  return found;
}

function printCode({ subscription, code }: Issued, origin: string, { json }: Options): Promise<void> {
  const fields = { ...viewOf(subscription, Date.now()), code, link: subscriptionLink(origin, code) };
  return print(`${json ? JSON.stringify(fields) : code}\n`);
}

function change(
  name: string,
  options: Options,
  edit: (subscriptions: Subscriptions, found: Subscription) => Promise<Subscription>,
): Promise<void> {
  return withSubscriptions(options, async (subscriptions) => {
    await show([await edit(subscriptions, await named(subscriptions, name))], options.json ? 'json' : 'text');
  });
}

export function create(options: Options): Promise<void> {
  const fields = { reference: options.reference, ...termOf(options) };
  if (fields.until !== undefined && fields.until <= Date.now())
    throw new Failure('--until is in the past.', EXIT.usage);
  return withSubscriptions(options, async (subscriptions, origin) => {
    for (let made = 0; made < (options.count ?? 1); made++)
      await printCode(await subscriptions.create(fields), origin, options);
  });
}

export function list(options: Options): Promise<void> {
  return withSubscriptions(options, (subscriptions) =>
    show(subscriptions.list(), options.json ? 'json' : 'text', options.status),
  );
}

export function exportCsv(options: Options): Promise<void> {
  return withSubscriptions(options, (subscriptions) => show(subscriptions.list(), 'csv', options.status));
}

export function importCsv(path: string, options: Options): Promise<void> {
  termOf(options);
  return withSubscriptions(options, (subscriptions, origin) =>
    importFile(subscriptions, origin, path, options),
  );
}

export function showOne(name: string, options: Options): Promise<void> {
  return change(name, options, async (_subscriptions, found) => found);
}

export function extend(name: string, options: Options): Promise<void> {
  if (options.until === undefined && options.days === undefined)
    throw new Failure('Give --days or --until.', EXIT.usage);
  const term = termOf(options);
  return change(name, options, (subscriptions, { id }) => subscriptions.extend(id, term));
}

export function end(name: string, options: Options): Promise<void> {
  return change(name, options, (subscriptions, { id }) => subscriptions.end(id));
}

export function replaceCode(name: string, options: Options): Promise<void> {
  return withSubscriptions(options, async (subscriptions, origin) => {
    await printCode(await subscriptions.replaceCode((await named(subscriptions, name)).id), origin, options);
  });
}
