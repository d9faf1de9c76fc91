/** The words of the extension's pages, all of which are in _locales. */
import browser from 'webextension-polyfill';
import type messages from '../../public/_locales/en/messages.json';

export type MessageKey = keyof typeof messages;
type Stem<Key> = Key extends `${infer Name}_other` ? Name : never;

export function t(key: MessageKey, ...values: (string | number)[]): string {
  return browser.i18n.getMessage(key, values.map(String));
}

/** The form of a message that suits `count`, which is its first value. */
export function counted(stem: Stem<MessageKey>, count: number, ...values: string[]): string {
  const form = new Intl.PluralRules(t('language')).select(count);
  return t(`${stem}_${form}` as MessageKey, count, ...values) || t(`${stem}_other`, count, ...values);
}

/** The time of day, with the date unless that is today. */
export function moment(time: number, now: number): string {
  const isToday = new Date(time).toDateString() === new Date(now).toDateString();
  return new Date(time).toLocaleString(undefined, {
    timeStyle: 'short',
    ...(isToday ? {} : { dateStyle: 'medium' }),
  });
}

export function hostOf(address: string): string {
  return URL.parse(address)?.host ?? address;
}
