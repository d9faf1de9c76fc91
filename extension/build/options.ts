import type { BuildEnvironmentOptions } from 'vite';

/** What the builds of the extension and of the web apps have in common. */
export const BUILD_OPTIONS: BuildEnvironmentOptions = {
  emptyOutDir: true,
  license: { fileName: 'third-party-licenses.txt' },
  // The preload helper touches the DOM, which a service worker lacks.
  modulePreload: false,
  assetsInlineLimit: 0,
  // The curve's WebAssembly is part of its script.
  chunkSizeWarningLimit: 2000,
  reportCompressedSize: false,
};
