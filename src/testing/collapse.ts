/** Replaces each bundle with a summary, and the references to it with placeholders. */
import { type Bundle, HASH, findBundles, isRecord } from './bundles';

/** Returns what becomes of each manifest: a list of one, or an empty list for a bundle's parts after the first. */
export function collapseEach(manifests: readonly unknown[]): unknown[][] {
  const bundles = findBundles(manifests);
  return manifests.map((manifest) => {
    const bundle = bundles.find(({ parts }) => parts.some((part) => part === manifest));
    if (!bundle) return [collapseReferences(manifest, bundles)];
    return bundle.parts[0] === manifest ? [bundle.collapsed] : [];
  });
}

function collapseReferences(value: unknown, bundles: readonly Bundle[]): unknown {
  if (Array.isArray(value)) {
    const bundle = bundles.find((each) => projectsExactly(value, each));
    if (bundle) return [{ configMap: { name: bundle.collapsed.metadata.name } }];
    return value.map((item) => collapseReferences(item, bundles));
  }
  if (isRecord(value)) {
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, collapseReferences(item, bundles)]));
  }
  return bundles.some(({ sha256 }) => sha256 === value) ? HASH : value;
}

/** Whether these are the sources of a projected volume with all of the bundle's parts, in order, and nothing else. */
const projectsExactly = (sources: readonly unknown[], { parts }: Bundle): boolean =>
  sources.length === parts.length && parts.every(({ metadata }, i) => projectedName(sources[i]) === metadata.name);

/** The name of the ConfigMap in a volume source that has no other field. */
function projectedName(source: unknown): unknown {
  if (!isRecord(source) || !isRecord(source.configMap)) return undefined;
  return Object.keys({ ...source, ...source.configMap }).length === 2 ? source.configMap.name : undefined;
}
