import { type Assignment, RING_LABEL } from '../../src/api/labels';
import type { Page } from '../../src/kube/client';
import { type Resource, leases, namespaces } from '../../src/kube/resource';
import { listAndWatch } from '../../src/kube/watch';
import { systemClock } from '../../src/runtime/clock';
import type { LocalCluster } from '../cluster/cluster';
import { machineNow } from '../support/clock';
import { CHAIN, RING, assignmentIn } from '../support/paas';

/** An object was created, or its labels changed, or a Lease's holder did. */
export interface Change extends Assignment {
  readonly kind: string;
  /** Of a Namespace, its own name. */
  readonly namespace: string;
  readonly name: string;
  readonly holder?: string;
  /** With a single etcd, this orders the changes of all kinds. */
  readonly version: number;
  readonly seenAt: number;
  /** Undefined for a new object, and after a break in the watch that may have hidden changes. */
  readonly previous?: Omit<Change, 'previous'>;
}

/** Watches the ring's labels and Leases for as long as the cluster runs. The array grows as they change. */
export async function recordHistory(cluster: LocalCluster, resources: Resource<any>[] = CHAIN, ring = RING) {
  const changes: Change[] = [];

  const follow = (resource: Resource<any>) =>
    new Promise<void>((opened) => {
      const latest = new Map<string, Change>();
      const note = ({ metadata, spec }: any, unbroken: boolean) => {
        const { name, namespace = name, uid, resourceVersion } = metadata;
        const state = { ...assignmentIn({ metadata }, ring), holder: spec?.holderIdentity };
        const last = latest.get(uid);
        if (last && last.shard === state.shard && last.draining === state.draining && last.holder === state.holder)
          return;
        const change = {
          ...state,
          kind: resource.kind,
          namespace,
          name,
          version: +resourceVersion,
          seenAt: machineNow(),
        };
        latest.set(uid, change);
        changes.push({ ...change, previous: unbroken ? last : undefined });
      };
      const query = resource === leases ? { labelSelector: `${RING_LABEL}=${ring}` } : { metadataOnly: true };
      const listener = {
        list: async (pages: AsyncIterable<Page<any>>) => {
          for await (const { items } of pages) for (const object of items) note(object, false);
        },
        event: ({ type, object }: any) => type !== 'DELETED' && note(object, true),
        opened,
        failed: () => undefined,
      };
      void listAndWatch(cluster.client, resource, query, listener, { clock: systemClock, signal: cluster.signal });
    });

  await Promise.all([namespaces, leases, ...resources].map(follow));
  return changes;
}
