import { PART_SUFFIX, isPart } from './bundles';
import { collapseEach } from './collapse';
import { editManifests } from './yaml-text';

const collapseObjects = (manifests: readonly unknown[]): unknown[] => collapseEach(manifests).flat();

/** The serializer is asked about every string in a snapshot, so only those that name a part are parsed. */
const collapseText = (yaml: string): string => (PART_SUFFIX.test(yaml) ? editManifests(yaml, collapseEach) : yaml);

/** What `expect.addSnapshotSerializer` takes, declared here so that this package needs no test framework. */
export interface SnapshotSerializer {
  test(value: unknown): boolean;
  serialize<Config, Refs>(
    value: unknown,
    config: Config,
    indentation: string,
    depth: number,
    refs: Refs,
    print: (value: unknown, config: Config, indentation: string, depth: number, refs: Refs) => string,
  ): string;
}

/**
 * Returns a copy in which each bundle is one ConfigMap whose content is one line, such as
 * `<bundle 3f9a1c07be, 203 KiB in 2 parts>`. Only that line changes when the bundle does: where a pod refers to the
 * bundle, the hash becomes `<hash>`. A reference that does not match the bundle is left as it is.
 * @param manifests - YAML text, or the objects that `Testing.synth` returns
 */
export function collapseBundles(manifests: string): string;
export function collapseBundles(manifests: readonly unknown[]): unknown[];
export function collapseBundles(manifests: string | readonly unknown[]): string | unknown[] {
  return typeof manifests === 'string' ? collapseText(manifests) : collapseObjects(manifests);
}

function collapse(value: unknown): unknown {
  if (typeof value === 'string') return collapseText(value);
  return Array.isArray(value) ? collapseObjects(value) : collapseObjects([value])[0];
}

/**
 * Applies `collapseBundles` to the YAML text and the manifests anywhere in a snapshot. Install it with
 * `expect.addSnapshotSerializer(bundleSerializer)`.
 */
export const bundleSerializer: SnapshotSerializer = {
  test: (value) => (typeof value === 'string' ? collapseText(value) !== value : [value].flat().some(isPart)),
  serialize: (value, config, indentation, depth, refs, print) =>
    print(collapse(value), config, indentation, depth, refs),
};
