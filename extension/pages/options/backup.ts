/** Saving every subscription to a file, and reading such a file back. */
import { actionForm } from '../shared/actions.ts';
import { field, h } from '../shared/dom.ts';
import { ask, Refusal } from '../shared/problems.ts';
import { counted, t } from '../shared/text.ts';
import { foldaway } from './panel.ts';
import { newPassphrase, saveFile } from './protected-file.ts';

/** Far above any real backup, and below what a browser's messages can carry. */
const MAX_FILE_MEGABYTES = 32;

export interface BackupSection {
  readonly element: HTMLElement;
  offerSaving(isOffered: boolean): void;
}

function savingForm(): HTMLElement {
  const passphrase = newPassphrase();
  return actionForm({
    label: t('backupSave'),
    fields: [passphrase.element],
    action: async () => saveFile('backup', await ask('exportBackup', { passphrase: passphrase.take() })),
  });
}

function restoringForm(onRestored: () => Promise<void>): HTMLElement {
  const chooser = h('input', { type: 'file', required: true });
  const passphrase = h('input', { type: 'password', autocomplete: 'current-password', required: true });
  const inputs = [field(t('restoreFile'), chooser), field(t('restorePassphrase'), passphrase)];
  const form = actionForm({
    label: t('restore'),
    fields: [h('div', { class: 'fields' }, ...inputs)],
    async action() {
      const file = chooser.files?.[0] ?? new Blob();
      if (file.size > MAX_FILE_MEGABYTES * 2 ** 20) {
        throw new Refusal({ title: t('fileTooLarge', MAX_FILE_MEGABYTES) });
      }
      const services = await ask('importBackup', { text: await file.text(), passphrase: passphrase.value });
      form.reset();
      await onRestored();
      return counted('restored', services.length);
    },
  });
  return form;
}

export function backupSection(onRestored: () => Promise<void>): BackupSection {
  const saving = foldaway(t('backupTitle'), false, h('p', {}, t('backupIntro')), savingForm());
  const restoring = foldaway(
    t('restoreTitle'),
    false,
    h('p', {}, t('restoreIntro')),
    restoringForm(onRestored),
  );
  return {
    element: h(
      'section',
      { class: 'card stack' },
      h('div', {}, h('h2', {}, t('backupsTitle')), h('p', { class: 'hint' }, t('backupsHint'))),
      h('div', { class: 'panels' }, saving, restoring),
    ),
    offerSaving(isOffered) {
      saving.hidden = !isOffered;
    },
  };
}
