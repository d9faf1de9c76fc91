/** Files under a passphrase: choosing one, and handing the file to the reader. */
import { field, h } from '../shared/dom.ts';
import { Refusal } from '../shared/problems.ts';
import { t } from '../shared/text.ts';

const MIN_PASSPHRASE_LENGTH = 8;

export interface NewPassphrase {
  readonly element: HTMLElement;
  /** Gives the passphrase and empties the fields. Throws a `Refusal` if the two differ. */
  take(): string;
}

/** It is typed twice, because a slip would lock the file for good. */
export function newPassphrase(): NewPassphrase {
  const attributes = { type: 'password', autocomplete: 'new-password', required: true };
  const first = h('input', { ...attributes, minlength: MIN_PASSPHRASE_LENGTH });
  const second = h('input', attributes);
  return {
    element: h(
      'div',
      { class: 'fields' },
      field(t('newPassphrase'), first, t('newPassphraseHint', MIN_PASSPHRASE_LENGTH)),
      field(t('repeatPassphrase'), second),
    ),
    take() {
      const passphrase = first.value;
      if (passphrase !== second.value) throw new Refusal({ title: t('passphrasesDiffer') });
      first.value = second.value = '';
      return passphrase;
    },
  };
}

/** Starts the download, and returns a notice with a link to it in case the reader cancelled. */
export function saveFile(kind: 'backup' | 'seats', text: string): HTMLElement {
  const href = URL.createObjectURL(new Blob([text], { type: 'application/json' }));
  const download = `anonpass-${kind}-${new Date().toISOString().slice(0, 10)}.json`;
  const link = h('a', { href, download }, t('saveAgain', download));
  link.click();
  return h('div', { class: 'notice good' }, h('p', {}, t(`fileSaved_${kind}`)), link);
}
