/** The transit pass. It belongs to the server that serves it, and needs that server only to subscribe and renew. */
import { createAgent, fetchChannels, type Subscription } from '../../agent/index.ts';
import { h, show } from '../../pages/shared/dom.ts';
import { readInvitation } from '../../pages/shared/invitation.ts';
import { joiningScreen, removal } from './joining.ts';
import { failureNotice } from './problems.ts';
import { phoneStorage } from './storage.ts';
import { Ticket } from './ticket.ts';

const JUST_NAMED =
  'Getting this pass told the operator who you are. A scan in the next few minutes could be matched to that by its time.';

const agent = createAgent({ storage: phoneStorage(), channels: fetchChannels });
const main = h('main', { class: 'stack' });
const [readiness, validity, news] = [
  h('div', { role: 'status' }),
  h('p'),
  h('div', { class: 'stack', role: 'status' }),
];
let screen = new AbortController();

function describe({ validUntil, ending }: Subscription, isNamed: boolean): void {
  const end = new Date(validUntil).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'short' });
  show(validity, validUntil > Date.now() ? `Valid until ${end}` : 'Not valid at present');
  show(
    news,
    ending && h('p', { class: 'notice warn' }, 'Renew your subscription to travel after that date.'),
    isNamed && h('p', { class: 'hint' }, JUST_NAMED),
  );
}

function passScreen(service: Subscription): HTMLElement[] {
  return [
    h('div', { class: 'face' }, h('h1', { tabindex: -1 }, service.name), validity),
    new Ticket(agent, service, screen.signal).element,
    news,
    h('p', { class: 'hint' }, 'Key fingerprint ', h('code', {}, service.fingerprint)),
    removal(agent, afterChange),
  ];
}

async function open(isNamed: boolean, linkedCode?: string): Promise<void> {
  const service = await agent.subscription(location.origin);
  screen.abort();
  screen = new AbortController();
  if (service) describe(service, isNamed);
  main.replaceChildren(...(service ? passScreen(service) : joiningScreen(agent, linkedCode, afterChange)));
}

async function afterChange(isNamed: boolean): Promise<void> {
  // Asks the browser not to clear the pass when space is short.
  void navigator.storage.persist();
  await agent.maintain();
  await open(isNamed);
  main.querySelector('h1')?.focus();
}

/** Fetches the next period's credential when it is due, and keeps up with a revocation list. */
async function renew(): Promise<void> {
  const before = await agent.subscription(location.origin);
  if (!before || !navigator.onLine) return;
  await agent.maintain();
  const after = await agent.subscription(location.origin);
  if (after) describe(after, after.validUntil > before.validUntil);
}

async function keepOffline(): Promise<void> {
  await navigator.serviceWorker.register('./service-worker.js');
  await navigator.serviceWorker.ready;
  show(readiness, h('span', { class: 'badge good' }, 'Works offline'));
}

async function start(): Promise<void> {
  if (!isSecureContext) throw new Error('The pass only works at an https address.');
  const { code } = readInvitation(location.hash);
  history.replaceState(null, '', location.pathname);
  keepOffline().catch(() => show(readiness, h('span', { class: 'badge warn' }, 'Needs a connection')));
  await open(false, code);
  addEventListener('online', () => void renew());
  // A phone keeps an installed app in memory for weeks.
  document.addEventListener('visibilitychange', () => document.hidden || void renew());
  await renew();
}

document.body.append(h('header', { class: 'brand' }, 'Transit pass', readiness), main);
start().catch((thrown: unknown) =>
  main.replaceChildren(h('h1', {}, 'The pass cannot open'), failureNotice(thrown)),
);
