// ESLint rules for the layout of src/: imports point one way, and no file is in a cycle. Imports of types count.
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join, relative, resolve, sep } from 'node:path';
import ts from 'typescript';

const ROOT = join(import.meta.dirname, '..');
const PACKAGE = 'cdk8s-controller-sharding';

/** Layers, from the bottom up: each entry may import those of the layers before its own. */
const layered = (...layers) =>
  Object.fromEntries(layers.flatMap((layer, index) => layer.map((name) => [name, layers.slice(0, index).flat()])));

/** For each of these folders, what each of its entries may import of the others. */
const LAYOUT = {
  src: {
    api: [],
    runtime: [],
    kube: ['api', 'runtime'],
    membership: ['api'],
    placement: ['api', 'membership'],
    sharder: ['api', 'runtime', 'kube', 'membership', 'placement'],
    sidecar: ['api', 'runtime', 'kube', 'placement'],
    shard: ['api', 'runtime', 'kube'],
    cli: ['api', 'kube', 'membership', 'placement'],
    constructs: ['api', 'imports'],
    testing: ['api', 'runtime', 'kube', 'shard'],
    index: ['constructs'],
    example: ['shard'],
    main: ['index', 'example'],
  },
  'src/api': layered(
    ['labels', 'names', 'metrics', 'spelling', 'input', 'control-plane'],
    ['validation'],
    ['selector'],
    ['shares'],
    ['ring'],
    ['roots'],
    ['config', 'reports'],
  ),
  'src/shard': layered(
    ['errors', 'kinds', 'metered-api'],
    ['cache'],
    ['triggers', 'ring-check'],
    ['reconcile'],
    ['controller'],
    ['shard'],
    ['index'],
  ),
  'src/sharder': layered(
    ['config', 'context'],
    ['rings', 'leases', 'watermark', 'certificate'],
    ['labels', 'webhook'],
    ['ring-kind', 'planning'],
    ['namespaces', 'objects', 'sidecars'],
    ['kinds'],
    ['ring-runner'],
    ['ring-manager'],
    ['leader'],
    ['manager'],
    ['main'],
  ),
  'src/sidecar': layered(
    ['settings', 'request', 'journal', 'health', 'readiness', 'wire', 'in-cluster'],
    ['context', 'fence'],
    ['live-map', 'recording', 'work', 'standby', 'writes'],
    ['view', 'claim', 'leases', 'observer'],
    ['sidecar'],
    ['proxy', 'pod-files'],
    ['main'],
  ),
  'src/constructs': layered(
    ['internal'],
    ['workload', 'output'],
    ['code', 'monitoring'],
    ['sharder'],
    ['sidecar'],
    ['ring'],
    ['controller', 'presets'],
  ),
};

/** From the root, without an extension. Undefined for another package. */
function targetOf(file, specifier) {
  if (specifier.split('/')[0] === PACKAGE) return `src/${specifier.split('/')[1] ?? 'index'}`;
  if (!specifier.startsWith('.')) return undefined;
  const target = fromRoot(resolve(ROOT, dirname(file), specifier));
  return target === 'src' ? 'src/index' : target;
}

const fromRoot = (path) =>
  relative(ROOT, path)
    .split(sep)
    .join('/')
    .replace(/\.[jt]s$/, '');

/** The entry of the folder that the path is in. The generated `imports/` counts as one of src/. */
function entryOf(folder, path) {
  if (path.startsWith(`${folder}/`)) return path.slice(folder.length + 1).split('/')[0];
  return folder === 'src' ? path.split('/')[0] : undefined;
}

function wrongDirection(file, target) {
  for (const [folder, entries] of Object.entries(LAYOUT)) {
    const [from, to] = [entryOf(folder, file), entryOf(folder, target)];
    if (from === undefined || to === undefined || from === to || entries[from]?.includes(to)) continue;
    if (!entries[from]) return `${folder}/${from} has no place in scripts/layout.mjs: give it one.`;
    return `${folder}/${from} may import ${entries[from].join(', ') || `nothing else of ${folder}`}, and not ${to}.`;
  }
  return undefined;
}

const importsByFile = new Map();

function importsOf(file) {
  if (!importsByFile.has(file)) {
    const path = [`${file}.ts`, `${file}/index.ts`].map((name) => join(ROOT, name)).find(existsSync);
    const found = path ? ts.preProcessFile(readFileSync(path, 'utf8')).importedFiles : [];
    importsByFile.set(file, found.map(({ fileName }) => targetOf(fromRoot(path), fileName)).filter(Boolean));
  }
  return importsByFile.get(file);
}

function cycleThrough(file, target) {
  const chains = new Map([[target, [file, target]]]);
  for (const [last, chain] of chains) {
    if (last === file) return `This import is in a cycle: ${chain.join(' → ')}.`;
    for (const next of importsOf(last)) if (!chains.has(next)) chains.set(next, [...chain, next]);
  }
  return undefined;
}

const rule = (problemWith) => ({
  create(context) {
    const file = fromRoot(context.filename);
    return {
      'ImportDeclaration, ImportExpression, ExportNamedDeclaration, ExportAllDeclaration'({ source }) {
        const target = typeof source?.value === 'string' && targetOf(file, source.value);
        const message = target && problemWith(file, target);
        if (message) context.report({ node: source, message });
      },
    };
  },
});

export default { rules: { 'one-way': rule(wrongDirection), 'no-cycle': rule(cycleThrough) } };
