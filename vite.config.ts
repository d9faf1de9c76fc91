/** `vite build --mode chrome` and `--mode firefox` write dist/extension/, and `--mode pass` writes dist/pass/. */
import { defineConfig } from 'vite';
import { extensionConfig } from './extension/build/extension.ts';
import { passConfig } from './extension/build/pass.ts';

export default defineConfig(({ mode }) => {
  if (mode === 'chrome' || mode === 'firefox') return extensionConfig(mode);
  if (mode === 'pass') return passConfig();
  throw new Error(`There is nothing to build for "${mode}". The modes are chrome, firefox and pass.`);
});
