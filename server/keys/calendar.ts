/** Where subscription periods begin and end, in UTC. */

export const CALENDAR_PERIODS = ['day', 'week', 'month', 'quarter', 'year'] as const;
export type PeriodLength = (typeof CALENDAR_PERIODS)[number] | number;

const DAY_SECONDS = 86_400;
const SHORTEST_DAYS = { day: 1, week: 7, month: 28, quarter: 90, year: 365 } as const;
const MONTHS = { month: 1, quarter: 3, year: 12 } as const;
const A_MONDAY_MS = Date.UTC(1970, 0, 5);

export function shortestSeconds(length: PeriodLength): number {
  return typeof length === 'number' ? length : SHORTEST_DAYS[length] * DAY_SECONDS;
}

/** The first boundary later than `timeMs`. */
export function nextBoundaryMs(timeMs: number, length: PeriodLength): number {
  if (length === 'month' || length === 'quarter' || length === 'year') {
    const date = new Date(timeMs);
    const months = MONTHS[length];
    return Date.UTC(date.getUTCFullYear(), (Math.floor(date.getUTCMonth() / months) + 1) * months);
  }
  const stepMs = shortestSeconds(length) * 1000;
  const originMs = length === 'week' ? A_MONDAY_MS : 0;
  return originMs + (Math.floor((timeMs - originMs) / stepMs) + 1) * stepMs;
}
