/** Builds the extension for one browser: a folder to load unpacked, and beside it the zip for the store. */
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Plugin, UserConfig } from 'vite';
import { manifest } from '../manifest.ts';
import { filesIn, inCheckout } from './files.ts';
import { zipFolder } from './zip.ts';

type Browser = Parameters<typeof manifest>[0];

function storePackage(browser: Browser): Plugin {
  const { version } = JSON.parse(readFileSync(inCheckout('package.json'), 'utf8')) as { version: string };
  return {
    name: 'store-package',
    generateBundle() {
      const source = JSON.stringify(manifest(browser, version), undefined, 2);
      this.emitFile({ type: 'asset', fileName: 'manifest.json', source });
      this.emitFile({ type: 'asset', fileName: 'LICENSE', source: readFileSync(inCheckout('LICENSE')) });
    },
    writeBundle({ dir }) {
      if (dir !== undefined) writeFileSync(`${dir}.zip`, zipFolder(dir));
    },
  };
}

export function extensionConfig(browser: Browser): UserConfig {
  const root = inCheckout('extension');
  const pages = filesIn(root).filter((name) => name.endsWith('.html') && !name.startsWith('pass/'));
  return {
    root,
    logLevel: 'warn',
    plugins: [storePackage(browser)],
    build: {
      outDir: inCheckout(`dist/extension/${browser}`),
      emptyOutDir: true,
      license: { fileName: 'third-party-licenses.txt' },
      target: 'es2023',
      // The preload helper touches the DOM, which a service worker lacks.
      modulePreload: false,
      assetsInlineLimit: 0,
      // The curve's WebAssembly is part of its script, and is read from disk.
      chunkSizeWarningLimit: 2000,
      reportCompressedSize: false,
      rolldownOptions: {
        input: {
          background: join(root, 'background/main.ts'),
          ...Object.fromEntries(pages.map((page) => [page.replace(/\W+/g, '-'), join(root, page)])),
        },
        output: {
          entryFileNames: ({ name }) => (name === 'background' ? 'background.js' : 'assets/[name].js'),
        },
      },
    },
  };
}
