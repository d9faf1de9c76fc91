/** What the gateway holds for a slow download, and for a session that is doing nothing. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Result } from '../measure.ts';
import { download, times, type Route } from './load.ts';

const MB = 1_000_000;
const DOWNLOAD_BYTES = 1000 * MB;
const IDLE_SESSIONS = 4000;

/** The reader takes 10 MB and then stalls for a tenth of a second, far slower than the site sends. */
export async function slowDownload(route: Route): Promise<Result> {
  const rss: number[] = [(await route.service.usage(true)).rss];
  const startMs = performance.now();
  const bytes = await download(route, `/bytes/${DOWNLOAD_BYTES}`, async (received) => {
    if (received < rss.length * 10 * MB) return;
    await sleep(100);
    rss.push((await route.service.usage()).rss);
  });
  return {
    ms: performance.now() - startMs,
    bytes,
    rssBefore: rss[0],
    rssPeakFirstTenth: Math.max(...rss.slice(0, 11)),
    rssPeak: Math.max(...rss),
  };
}

/** Each session reads one file and is then left. `bytes` is the heap that one adds. */
export async function idleSessions(route: Route, login: () => Promise<Route>): Promise<Result> {
  const addSessions = (count: number): Promise<void> =>
    times(count, async () => download(await login(), '/bytes/1'));
  await addSessions(IDLE_SESSIONS / 2);
  const before = await route.service.usage(true);
  await addSessions(IDLE_SESSIONS);
  const after = await route.service.usage(true);
  return {
    ms: (after.cpuMs - before.cpuMs) / IDLE_SESSIONS,
    bytes: Math.round((after.heapUsed - before.heapUsed) / IDLE_SESSIONS),
  };
}
