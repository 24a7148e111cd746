// How esbuild bundles what this package ships.
import { join } from 'node:path';

export const BUNDLE_OPTIONS = {
  bundle: true,
  platform: 'node',
  target: 'node20',
  minify: true,
  // An uncaught error prints the line that it is on.
  lineLimit: 200,
  legalComments: 'eof',
  // Dependencies use these only if they happen to be installed, which must not decide the bundle's bytes.
  external: ['encoding', 'supports-color', 'bufferutil', 'utf-8-validate'],
  // Only client-node's own transport needs it, which we never call. Loading it costs memory and a warning.
  alias: { 'node-fetch': 'data:text/javascript,module.exports={}' },
  absWorkingDir: join(import.meta.dirname, '..'),
};
