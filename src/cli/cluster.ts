import { LEADER_LEASE, RING_LABEL, webhookConfigurationName } from '../api/labels';
import type { ShardedResource } from '../api/ring/resolved';
import { RING_RESOURCE, type StoredRing, resourceId } from '../api/ring/schema';
import { type RingResource, isExcludedNamespace, ringResources } from '../api/ring/topology';
import { quote } from '../api/validation';
import type { KubeClient } from '../kube/client';
import { discover } from '../kube/discovery';
import { hasCode, messageOf, unlessNotFound } from '../kube/errors';
import {
  type Lease,
  type ObjectMeta,
  type Resource,
  leases,
  namespaces,
  webhookConfigurations,
} from '../kube/resource';
import type { Census, Described } from './census';
import { type RingWithStatus, parseRing } from './ring';
import { Roots } from './sidecar/roots';
import { type Shards, Survey, shardsFrom } from './survey';
import { note } from './terminal';

const controllerRings: Resource<StoredRing> = RING_RESOURCE;
export const pods = { group: '', version: 'v1', resource: 'pods', kind: 'Pod' };

const ifReadable = <T>(reading: Promise<T>): Promise<T | undefined> =>
  reading.catch((error: unknown) => {
    if (hasCode(error, 403, 404)) return undefined;
    throw error;
  });

/** What the commands read from a cluster, with the user's own permissions. */
export class Cluster {
  constructor(
    readonly client: KubeClient,
    private readonly options: { readonly sharderNamespace: string },
    /** That of the kubeconfig's context. */
    readonly defaultNamespace = 'default',
  ) {}

  async storedRings(name?: string): Promise<StoredRing[]> {
    const all = await unlessNotFound(this.client.list(controllerRings));
    if (!all) throw new Error('this cluster has no ControllerRing CRD: install the sharder, or choose a --context');
    const chosen = all.filter(({ metadata }) => metadata.name === (name ?? metadata.name));
    if (chosen.length > 0) return chosen;
    const known = all.map(({ metadata }) => metadata.name).join(', ');
    throw new Error(known ? `there is no ring ${quote(name)}: use one of ${known}` : 'there are no rings: apply one');
  }

  /** The named ring, or all that are valid. Never none. */
  async rings(name?: string): Promise<RingWithStatus[]> {
    const results = await Promise.allSettled((await this.storedRings(name)).map((stored) => this.resolve(stored)));
    const rings = results.flatMap((result) => (result.status === 'fulfilled' ? result.value : []));
    for (const { reason } of results.filter((result) => result.status === 'rejected') as { reason: unknown }[]) {
      if (rings.length === 0) throw reason;
      note(`warning: ${messageOf(reason)}`);
    }
    return rings;
  }

  /** The named ring, or the only one. */
  async ring(name?: string, how = 'with --ring'): Promise<RingWithStatus> {
    const [stored, ...others] = await this.storedRings(name);
    if (stored && others.length === 0) return this.resolve(stored);
    const names = [stored, ...others].map((ring) => ring?.metadata.name).join(', ');
    throw new Error(`there are several rings: choose one of ${names} ${how}`);
  }

  /** Undefined if it is gone, even with its CRD. */
  async ringIfAny(name: string): Promise<RingWithStatus | undefined> {
    const stored = await unlessNotFound(this.client.get(controllerRings, { name }));
    return stored && this.resolve(stored);
  }

  async resolve(stored: StoredRing): Promise<RingWithStatus> {
    return parseRing(stored, await this.sharderNamespace(stored.metadata.name));
  }

  /**
   * Read from a webhook configuration. Sidecar rings have none, so otherwise this is where the only leader's Lease is.
   */
  async sharderNamespace(ring?: string): Promise<string> {
    const { client } = this;
    const configuration = ring
      ? await ifReadable(client.get(webhookConfigurations, { name: webhookConfigurationName(ring) }))
      : (await ifReadable(client.list(webhookConfigurations, { labelSelector: RING_LABEL })))?.[0];
    const called = configuration?.webhooks?.[0]?.clientConfig.service?.namespace;
    if (called) return called;
    const leaders = await ifReadable(client.list(leases, { fieldSelector: `metadata.name=${LEADER_LEASE}` }));
    return (leaders?.length === 1 ? leaders[0]?.metadata.namespace : undefined) ?? this.options.sharderNamespace;
  }

  /** Those of the ring's resources that the cluster serves, owners first. */
  async resourcesOf({ spec }: RingWithStatus): Promise<ShardedResource[]> {
    const lookUp = async (resource: RingResource) => {
      const served = await discover(this.client, resource);
      return served ? [{ ...resource, ...served }] : [];
    };
    return (await Promise.all(ringResources(spec).map(lookUp))).flat();
  }

  /** Throws unless the cluster serves them all. */
  async allResourcesOf(ring: RingWithStatus): Promise<ShardedResource[]> {
    const served = await this.resourcesOf(ring);
    const ids = served.map(resourceId);
    const missing = ringResources(ring.spec).find((resource) => !ids.includes(resourceId(resource)));
    if (missing) throw new Error(`the cluster does not serve ${resourceId(missing)}: install its CRD`);
    return served;
  }

  async namespace(name: string): Promise<ObjectMeta> {
    const namespace = await unlessNotFound(this.client.get(namespaces, { name }));
    if (!namespace) throw new Error(`there is no namespace ${quote(name)}: see kubectl get namespaces`);
    return namespace.metadata;
  }

  async namespaces(): Promise<ObjectMeta[]> {
    return (await this.client.list(namespaces, { metadataOnly: true })).map(({ metadata }) => metadata);
  }

  async rootsOf(ring: RingWithStatus): Promise<Roots> {
    return new Roots(this.client, ring, await this.resourcesOf(ring));
  }

  /** What a sidecar ring has in its buckets: the namespaces, or each root under its key. */
  async placedBy(ring: RingWithStatus): Promise<Described[]> {
    if (!ring.kind.placesRoots) return this.namespaces();
    return (await (await this.rootsOf(ring)).keys()).map((name) => ({ name }));
  }

  async shardsOf(ring: RingWithStatus): Promise<Shards> {
    return shardsFrom(ring, await this.leasesOf(ring));
  }

  leasesOf({ name }: Pick<RingWithStatus, 'name'>): Promise<Lease[]> {
    return this.client.list(leases, { labelSelector: `${RING_LABEL}=${name}` });
  }

  /** Without objects, and so without weights or strays. */
  async surveyNamespaces(ring: RingWithStatus): Promise<Survey> {
    return new Survey(ring, ...(await Promise.all([this.leasesOf(ring), this.namespaces()])));
  }

  async survey(ring: RingWithStatus): Promise<Survey> {
    return this.countObjects(await this.surveyNamespaces(ring));
  }

  /** Lists the metadata of the whole ring, and keeps only counts. */
  async countObjects<T extends Census>(census: T): Promise<T> {
    const { ring } = census;
    if (ring.kind.placesRoots) return census;
    const counted = (await this.resourcesOf(ring)).filter(({ main }) => main || ring.kind.labelsObjects);
    for (const resource of counted) {
      for await (const { items } of this.client.pages(resource, { metadataOnly: true })) {
        for (const { metadata } of items) {
          if (!isExcludedNamespace(ring.namespaceSelector, resource, metadata.labels))
            census.count(metadata, resource.main);
        }
      }
    }
    census.weighLoad();
    return census;
  }
}
