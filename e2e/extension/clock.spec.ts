import { expect } from '@playwright/test';
import { PATHS } from '../../protocol/http.ts';
import { BROWSERS, NAMES, test } from './support/fixtures.ts';
import { STORY } from './support/press.ts';
import { secretOf, SOON } from './support/reader.ts';

const HOUR = 3_600_000;

for (const browser of BROWSERS) {
  test(`${NAMES[browser]} asks before going on by a wrong clock, and reads on after a jump or a sleep`, async ({
    ownReader,
    brisk: press,
  }) => {
    const { front, news, server } = press;
    const reader = await ownReader(browser);
    await reader.subscribe(server, await press.newCode());

    await reader.driver.shiftClock(-3 * HOUR);
    await reader.open(`${news}/story`);
    const question = await reader.held('Your clock and the service’s disagree');
    expect(front.calls(PATHS.login)).toEqual([]);
    await question.evaluate(`document.querySelectorAll('button')[1].click()`);
    await reader.page(`${news}/story`, STORY);

    await reader.driver.shiftClock(9 * HOUR);
    await reader.read(`${news}/later`);
    const reups = front.calls(PATHS.reup).length;
    await expect.poll(() => front.calls(PATHS.reup).length, SOON).toBeGreaterThan(reups);

    // Chromium sleeps in restarts.spec.ts, with no debugger attached.
    const { firefox } = reader.driver;
    if (firefox === undefined) return;
    const secret = secretOf(front.calls('/later').at(-1))!;
    firefox.signal('SIGSTOP');
    await press.outlastSessions().finally(() => firefox.signal('SIGCONT'));
    await reader.read(`${news}/awake`);
    expect(secretOf(front.calls('/awake').at(-1))).not.toBe(secret);
  });
}
