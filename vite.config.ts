/** `vite build --mode chrome` and `--mode firefox` write dist/extension/. */
import { defineConfig } from 'vite';
import { extensionConfig } from './extension/build/extension.ts';

export default defineConfig(({ mode }) => {
  if (mode === 'chrome' || mode === 'firefox') return extensionConfig(mode);
  throw new Error(`There is nothing to build for "${mode}". Use --mode chrome or --mode firefox.`);
});
