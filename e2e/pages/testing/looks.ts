import { AxeBuilder } from '@axe-core/playwright';
import { expect, test, type Page } from '@playwright/test';

/** Checks a state with axe in light and dark, and that it fits. With SCREENSHOTS=folder it also saves pictures. */
export async function expectPresentable(page: Page, name: string): Promise<void> {
  for (const colorScheme of ['dark', 'light'] as const) {
    await page.emulateMedia({ colorScheme });
    // Its source is over a megabyte, and is sent only if the page lacks it.
    const axeSource = (await page.evaluate('"axe" in window')) ? ';' : undefined;
    const axe = new AxeBuilder({ page, axeSource }).setLegacyMode();
    // Only colours differ between the two.
    const { violations } = await (colorScheme === 'dark' ? axe.withRules('color-contrast') : axe).analyze();
    const faults = violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`));
    expect(faults, `${test.info().title}: ${name}, ${colorScheme}`).toEqual([]);
    const folder = process.env.SCREENSHOTS;
    if (folder) await page.screenshot({ path: `${folder}/${name}-${colorScheme}.png`, fullPage: true });
  }
  expect(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth)).toBe(true);
}
