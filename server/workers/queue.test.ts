import { afterEach, expect, test, vi } from 'vitest';
import { JobQueue, type Limits, type Priority } from './queue.ts';

afterEach(() => void vi.useRealTimers());

function queueWith(limits: Partial<Limits>) {
  const events: string[] = [];
  const batches: number[] = [];
  let release = () => {};
  const released = new Promise<void>((resolve) => (release = resolve));
  const queue = new JobQueue(
    { running: 1, runningSlow: 1, waiting: 10, waitMs: 60_000, gatherMs: 100, ...limits },
    async (jobs: string[]) => {
      events.push(...jobs);
      batches.push(jobs.length);
      await released;
      return jobs;
    },
  );
  const add = (...priorities: Priority[]) =>
    Promise.all(
      priorities.map((priority) =>
        queue.run(priority, priority).catch(({ code }) => events.push(`${priority} ${code}`)),
      ),
    );
  return { queue, events, batches, add, release };
}

test('logins that wait go in batches, shared between the threads, and each gets its own result', async () => {
  const { queue, batches, release } = queueWith({ running: 2, waiting: 100 });
  const jobs = Array.from({ length: 26 }, (_, i) => `job ${i}`);
  const results = Promise.all(jobs.map((job) => queue.run('login', job)));
  release();
  expect(await results).toEqual(jobs);
  expect(batches).toEqual([1, 1, 8, 8, 4, 2, 1, 1]);
});

test('re-ups wait for company only once they overlap, and then not for long, and hold up no login', async () => {
  vi.useFakeTimers();
  const { batches, add, release } = queueWith({ running: 4, waiting: 100 });
  release();
  for (let i = 0; i < 3; i++) await add('reup');
  expect(batches.splice(0)).toEqual([1, 1, 1]);

  void add(...Array<Priority>(20).fill('reup'));
  await add('login');
  expect(batches.splice(0)).toEqual([1, 16, 1]);
  await vi.advanceTimersByTimeAsync(100);
  expect(batches.splice(0)).toEqual([3]);

  await vi.advanceTimersByTimeAsync(1000);
  await add('reup');
  expect(batches).toEqual([1]);
});

test('re-ups go before logins, and logins before everything else', async () => {
  const { events, add, release } = queueWith({});
  const done = add('other', 'slow', 'other', 'login', 'reup');
  release();
  await done;
  expect(events).toEqual(['other', 'reup', 'login', 'other', 'slow']);
});

test('a full queue sheds the least urgent job, and never grows', async () => {
  const { queue, events, add, release } = queueWith({ waiting: 2 });
  const done = add('login', 'other', 'login', 'reup', 'login', 'reup', 'reup');
  expect(queue.waiting).toBe(2);
  await vi.waitUntil(() => events.length === 5);
  expect(events.slice(1).sort()).toEqual([
    'login unavailable',
    'login unavailable',
    'other unavailable',
    'reup unavailable',
  ]);
  release();
  await done;
  expect(events.slice(5)).toEqual(['reup', 'reup']);
});

test('slow jobs leave room for the others', async () => {
  const { events, add, release } = queueWith({ running: 2 });
  const done = add('slow', 'slow', 'login');
  expect(events).toEqual(['slow', 'login']);
  release();
  await done;
});

test('a job that has waited too long is refused without running', async () => {
  vi.useFakeTimers();
  const { queue, events, add } = queueWith({ waitMs: 1000 });
  void add('login', 'reup');
  await vi.advanceTimersByTimeAsync(1000);
  expect([events, queue.waiting]).toEqual([['login', 'reup unavailable'], 0]);
});
