/** What a suggestion is made from: the sidecars' recordings, and what the cluster says about the resources in them. */
import { apiGroup, dnsLabel, dnsSubdomain, resourceName } from '../../api/names';
import { type GroupResource, resourceId } from '../../api/ring/schema';
import type { Observed, ObservedAccess } from '../../api/reports/sidecar';
import type { SidecarSpec } from '../../api/ring/sidecar';
import { quote } from '../../api/validation';
import type { ObjectRef } from '../../kube/resource';

/** How the controller used one resource. */
export interface Use extends GroupResource {
  /** The controller listed or watched the resource across all namespaces. */
  readonly watchedEverywhere: boolean;
  /** Some of the single namespaces in which the controller listed or watched the resource. */
  readonly watchedIn: readonly string[];
  /** It has never opened a watch, and so gets no events. */
  readonly isOnlyListed?: boolean;
  readonly writeVerbs: readonly string[];
  /** Some of the namespaces in which the controller wrote the resource. */
  readonly writtenIn: readonly string[];
}

export interface Recording {
  readonly uses: readonly Use[];
  readonly leases: readonly Required<ObjectRef>[];
  readonly truncated: boolean;
  /** Entries whose names Kubernetes does not allow, quoted. */
  readonly invalid: readonly string[];
}

export interface SampledObject {
  readonly namespace: string;
  readonly owners: readonly { readonly group: string; readonly kind: string }[];
}

export interface ServedUse extends Use {
  readonly kind: string;
  readonly namespaced: boolean;
  /** Some of its objects, if it is watched or is the Namespaces, and could be listed. */
  readonly objects?: readonly SampledObject[];
  /** By namespace, how many it has. Of a large resource, only the first pages count. */
  readonly counts?: ReadonlyMap<string, number>;
}

export interface Evidence extends Omit<Recording, 'uses'> {
  readonly uses: readonly ServedUse[];
  /** Resources in the recording that the cluster does not serve. */
  readonly unserved: readonly string[];
  /** What the ring says so far. No request shows whether a controller works before it leads. */
  readonly declared: Pick<SidecarSpec, 'electsLeader' | 'leaderElectionLease' | 'passedLeases'>;
  /** Where the controller's pods are. */
  readonly ownNamespace: string;
  /** Each sample has objects of these namespaces, if there are any. */
  readonly sampledNamespaces: readonly string[];
  /** Those whose Service selects the controller's pods, such as "ValidatingWebhookConfiguration policy". */
  readonly webhooks: readonly string[];
  /** What the user may not read, or the cluster did not answer. */
  readonly unread: readonly string[];
}

/** Some controllers watch each namespace by itself. A watch of a single one is mostly for settings. */
export const isWatched = (use: Use): boolean =>
  use.isOnlyListed
    ? use.watchedEverywhere && use.writeVerbs.length > 0
    : use.watchedEverywhere || use.watchedIn.length > 1;

export const unique = <T>(items: readonly T[]): T[] => [...new Set(items)];

/** Joins the recordings of several pods. Only valid names get through, as they go into URLs and into code. */
export function recordingOf(records: readonly Observed[]): Recording {
  const invalid: string[] = [];
  const check = (isValid: boolean, text: string) => {
    if (!isValid) invalid.push(quote(text));
    return isValid;
  };
  const isNamespace = (name: string) => check(dnsLabel.safeParse(name).success, name);
  const isResource = (access: GroupResource) =>
    check(
      apiGroup.safeParse(access.group).success && resourceName.safeParse(access.resource).success,
      resourceId(access),
    );
  const namespacesOf = (all: ObservedAccess[]) =>
    unique(all.flatMap(({ namespaces }) => namespaces)).filter(isNamespace);

  const reads = records.flatMap((record) => record.reads).filter(isResource);
  const writes = records.flatMap((record) => record.writes).filter(isResource);
  const uses = [...new Map([...reads, ...writes].map((access) => [resourceId(access), access]))]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([id, { group, resource }]) => {
      const read = reads.filter((access) => resourceId(access) === id);
      const written = writes.filter((access) => resourceId(access) === id);
      return {
        group,
        resource,
        watchedEverywhere: read.some(({ clusterWide }) => clusterWide),
        watchedIn: namespacesOf(read),
        isOnlyListed: !read.some(({ verbs }) => verbs.includes('watch')),
        writeVerbs: unique(written.flatMap(({ verbs }) => verbs)),
        writtenIn: namespacesOf(written),
      };
    });

  const leases = records
    .flatMap((record) => record.leases)
    .filter(({ namespace, name }) => isNamespace(namespace) && check(dnsSubdomain.safeParse(name).success, name));
  return {
    uses,
    leases: [...new Map(leases.map((lease) => [`${lease.namespace}/${lease.name}`, lease])).values()],
    truncated: records.some(({ truncated }) => truncated),
    invalid: unique(invalid),
  };
}
