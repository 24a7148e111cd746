/** Reads the evidence from a cluster. Of the controller's objects it reads only metadata, and a bounded amount. */
import pMap from 'p-map';
import { NOT_CALLING } from '../../api/reports/advice';
import { resourceId } from '../../api/ring/schema';
import { type KubeClient, PAGE_SIZE } from '../../kube/client';
import { discover } from '../../kube/discovery';
import { type ObjectMeta, type Resource, groupOf } from '../../kube/resource';
import type { Cluster } from '../cluster';
import { explainError } from '../errors';
import type { RingWithStatus } from '../ring';
import { readShares } from '../sidecar/read';
import { type Evidence, type SampledObject, type Use, isWatched, recordingOf, unique } from './evidence';
import { webhooksServedBy } from './webhooks';

const READS_AT_ONCE = 8;
const SAMPLED_NAMESPACES = 20;
const COUNTED_PAGES = 100;

export async function gather(cluster: Cluster, ring: RingWithStatus): Promise<Evidence> {
  if (!ring.kind.hasSidecars) {
    const fix = 'make the controller a member of a ring with sidecar: { observe: true }, and let it work for a while';
    throw new Error(`ring ${ring.name} has no sidecars, and so records nothing: ${fix}`);
  }
  const { client } = cluster;
  const observers = await recordersOf(cluster, ring);
  if (!observers[0]) {
    throw new Error(
      `no sidecar of ring ${ring.name} has recorded anything: if its pod runs, the controller ${NOT_CALLING}`,
    );
  }

  const { uses, ...recording } = recordingOf(observers.map(({ observed }) => observed));
  const ownNamespace = observers[0].namespace;
  const written = uses.flatMap(({ writtenIn }) => writtenIn);
  const sampledNamespaces = unique([ownNamespace, ...written]).slice(0, SAMPLED_NAMESPACES);
  const unserved: string[] = [];
  const unread: string[] = [];
  const orNothing = <T>(what: string, reading: Promise<T>): Promise<T | undefined> =>
    reading.catch((error: unknown) => {
      unread.push(`${what}: ${explainError(error)}`);
      return undefined;
    });

  const lookUp = async (use: Use) => {
    const served = await discover(client, use);
    if (!served) {
      unserved.push(resourceId(use));
      return undefined;
    }
    const isSampled = served.namespaced
      ? isWatched(use) || (use.watchedIn.length > 0 && use.writeVerbs.length > 0)
      : use.writeVerbs.length > 0 && (use.watchedEverywhere || resourceId(use) === 'namespaces');
    const sampled = isSampled
      ? await orNothing(resourceId(use), sample(client, served, use, served.namespaced ? sampledNamespaces : []))
      : undefined;
    return { ...use, kind: served.kind, namespaced: served.namespaced, ...sampled };
  };
  const [served, webhooks = []] = await Promise.all([
    pMap(uses, (use) => orNothing(resourceId(use), lookUp(use)), { concurrency: READS_AT_ONCE }),
    orNothing('webhooks', webhooksServedBy(client, ownNamespace, observers)),
  ]);
  return {
    ...recording,
    uses: served.filter((use) => use !== undefined),
    unserved,
    declared: ring.spec.sidecar ?? {},
    ownNamespace,
    sampledNamespaces,
    webhooks,
    unread,
  };
}

/** The pods that have a recording. */
async function recordersOf(cluster: Cluster, ring: RingWithStatus) {
  if (ring.kind.hasMap) {
    const { namespace = '' } = ring.members ?? {};
    const { reports } = await readShares(cluster, ring);
    return [...reports.values()].flatMap(({ pod: name, observed }) => (observed ? { namespace, name, observed } : []));
  }
  const { membership, reports } = await cluster.shardsOf(ring);
  return membership.leases.flatMap(({ namespace, name }) => {
    const observed = reports.get(name)?.observed;
    return observed ? { namespace, name, observed } : [];
  });
}

/** The first page of the cluster's list. If there is more, the first page of each of these namespaces too. */
async function sample(client: KubeClient, resource: Resource, use: Use, namespaces: readonly string[]) {
  const found: ObjectMeta[] = [];
  const counts = new Map<string, number>();
  let pagesLeft = use.writeVerbs.length > 0 ? COUNTED_PAGES : 1;
  for await (const { items } of client.pages(resource, { metadataOnly: true })) {
    if (counts.size === 0) found.push(...items.map(({ metadata }) => metadata));
    for (const {
      metadata: { namespace = '' },
    } of items)
      counts.set(namespace, (counts.get(namespace) ?? 0) + 1);
    if (--pagesLeft === 0) break;
  }
  for (const namespace of found.length < PAGE_SIZE ? [] : namespaces) {
    for await (const { items } of client.pages(resource, { namespace, metadataOnly: true })) {
      found.push(...items.map(({ metadata }) => metadata));
      break;
    }
  }
  const objects = found.map(({ namespace = '', ownerReferences = [] }): SampledObject => ({
    namespace,
    owners: ownerReferences.map(({ apiVersion, kind }) => ({ group: groupOf(apiVersion), kind })),
  }));
  return { objects, counts };
}
