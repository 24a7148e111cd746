/** Ships a compressed script in ConfigMaps, for a stock Node image to run. */
import { k8s } from 'cdk8s-plus-28';
import type { Construct } from 'constructs';
import { PRUNE_LAST } from '../internal/gitops';
import { sha256 } from '../internal/objects';
import { refuse } from '../internal/props';

export const DEFAULT_NODE_IMAGE = 'node:24-alpine';

/** Client-side apply copies an object into an annotation, which takes 256 KiB; base64 adds a third. */
const PART_BYTES = 180 * 1024;
const MAX_BYTES = 1024 * 1024;
const MOUNT_PATH = '/opt/bundle';
/** The Kubernetes client loads `punycode`. Node keeps quiet about that in node_modules, but not in a bundle. */
const NO_PUNYCODE_WARNING = '--disable-warning=DEP0040';

/**
 * Runs from memory, so that the pod needs no writable volume, which would get in the way of draining a node. It hides
 * that Node was started with `-e`, also from `parseArgs`, which on newer releases would find out for itself.
 */
const LOADER = `
const { BUNDLE_DIR: dir, BUNDLE_SHA256: expected } = process.env;
const parts = fs.readdirSync(dir).filter((name) => name.startsWith('part-')).sort();
const packed = Buffer.concat(parts.map((name) => fs.readFileSync(path.join(dir, name))));
if (require('node:crypto').createHash('sha256').update(packed).digest('hex') !== expected) {
  console.error('the bundle in ' + dir + ' does not have the hash ' + expected + ': apply the manifests again');
  process.exit(1);
}
const main = (process.mainModule = new module.constructor('.'));
process.argv.splice(1, 0, (main.filename = path.join(dir, 'main.js')));
process.execArgv = [];
const { parseArgs } = util;
util.parseArgs = (config) => parseArgs({ ...config, args: config?.args ?? process.argv.slice(2) });
main._compile(zlib.brotliDecompressSync(packed).toString(), main.filename);
`.trimStart();

/** What a container needs in order to run some code. */
export interface Launch {
  readonly image: string;
  readonly command?: string[];
  readonly env?: k8s.EnvVar[];
  readonly volumes?: k8s.Volume[];
  readonly volumeMounts?: k8s.VolumeMount[];
}

export interface Owner {
  readonly name: string;
  readonly namespace: string;
}

export function shipBundle(scope: Construct, owner: Owner, packed: Buffer, image: string): Launch {
  if (packed.length > MAX_BYTES) {
    const kibibytes = Math.ceil(packed.length / 1024);
    refuse(
      scope,
      `the bundle is ${kibibytes} KiB compressed, and the limit is 1024 KiB: build an image and use Code.fromImage`,
    );
  }
  const hash = sha256(packed);
  const sources = Array.from({ length: Math.ceil(packed.length / PART_BYTES) }, (_, index) => {
    const part = packed.subarray(index * PART_BYTES, (index + 1) * PART_BYTES);
    const { name } = new k8s.KubeConfigMap(scope, `Bundle${index}`, {
      metadata: {
        namespace: owner.namespace,
        name: `${owner.name}-bundle-${hash.slice(0, 10)}-${index}`,
        annotations: PRUNE_LAST,
      },
      immutable: true,
      binaryData: { [`part-${index}`]: part.toString('base64') },
    });
    return { configMap: { name } };
  });
  return {
    image,
    command: ['node', NO_PUNYCODE_WARNING, '-e', LOADER, '--'],
    env: [
      { name: 'BUNDLE_DIR', value: MOUNT_PATH },
      { name: 'BUNDLE_SHA256', value: hash },
    ],
    volumes: [{ name: 'bundle', projected: { sources } }],
    volumeMounts: [{ name: 'bundle', mountPath: MOUNT_PATH, readOnly: true }],
  };
}
