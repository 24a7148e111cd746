/** Checks of one ring. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { V1SubjectAccessReview } from '@kubernetes/client-node';
import { serviceAccountUser } from '../../api/names';
import type { GroupResource } from '../../api/ring/schema';
import type { SidecarSpec } from '../../api/ring/sidecar';
import { type NeededResource, neededId, ringResources, sharderNeeds } from '../../api/ring/topology';
import { listSome } from '../../api/validation';
import { unlessNotFound } from '../../kube/errors';
import { leases, namespaces } from '../../kube/resource';
import { isLabelledExpired } from '../../membership/lease-state';
import type { Cluster } from '../cluster';
import { type RingWithStatus } from '../survey';
import { counted } from '../terminal';
import { readSharderPod } from './install';

export const RECHECK_MS = 2000;

export async function checkReady(cluster: Cluster, ring: RingWithStatus): Promise<string> {
  await cluster.allResourcesOf(ring);
  const { observedGeneration, conditions = [] } = ring.status ?? {};
  if (observedGeneration !== ring.generation) throw new Error("no sharder has seen this spec: see the sharder's log");
  const fault = conditions.find(
    ({ type, status, reason }) =>
      status !== 'True' &&
      (type === 'Ready' || reason === 'PoolUnavailable' || (type === 'Converged' && reason !== 'Moving')),
  );
  if (fault) throw new Error(`${fault.reason}: ${fault.message}`);
  return 'the sharder serves it';
}

interface Need extends NeededResource {
  readonly verb: string;
  readonly name?: string;
}

const needs = (resources: readonly GroupResource[], verbs: string[], namespace?: string): Need[] =>
  resources.flatMap(({ group, resource }) => verbs.map((verb) => ({ group, resource, verb, namespace })));

function sidecarNeeds({ leaderElectionLease: lease, observe }: SidecarSpec = {}): Need[] {
  if (observe) return [];
  const onLease = lease ? needs([leases], ['get', 'update'], lease.namespace) : [];
  return [
    ...needs([namespaces], ['get', 'list', 'watch']),
    ...onLease.map((need) => ({ ...need, name: lease?.name })),
    ...(lease ? needs([leases], ['create'], lease.namespace) : []),
  ];
}

export async function checkPermissions(
  cluster: Cluster,
  { spec, kind, sharderNamespace }: RingWithStatus,
): Promise<string> {
  const resources = ringResources(spec);
  const { namespace = '', serviceAccountNames = [] } = spec.members ?? {};
  const ofSharder = Object.entries(sharderNeeds(spec)).flatMap(([verb, on]) =>
    on.map((resource) => ({ ...resource, verb })),
  );
  const ofShard = [
    ...needs(resources, ['list', 'watch']),
    // In a label ring, a controller acknowledges a drain with a patch.
    ...(kind.hasSidecars ? sidecarNeeds(spec.sidecar) : needs(spec.resources, ['patch'])),
    ...needs([leases], ['get', 'create', 'update'], namespace),
  ];
  const sharderPod = await unlessNotFound(readSharderPod(cluster, sharderNamespace));
  const lacking = await Promise.all([
    lacks(cluster, sharderNamespace, sharderPod?.serviceAccountName ?? 'sharder', ofSharder),
    ...serviceAccountNames.map((name) => lacks(cluster, namespace, name, ofShard)),
  ]);
  if (lacking.some(Boolean)) throw new Error(`${lacking.filter(Boolean).join('; ')}: apply the ring's RBAC`);
  return `the sharder${serviceAccountNames.length > 0 ? ' and the shards have' : ' has'} what the ring needs`;
}

async function lacks(
  { client }: Cluster,
  namespace: string,
  name: string,
  wanted: Need[],
): Promise<string | undefined> {
  const user = serviceAccountUser(namespace, name);
  const groups = ['system:serviceaccounts', `system:serviceaccounts:${namespace}`, 'system:authenticated'];
  const reviews = wanted.map(async (resourceAttributes) => {
    const { status } = await client.request<V1SubjectAccessReview>({
      method: 'POST',
      path: '/apis/authorization.k8s.io/v1/subjectaccessreviews',
      body: { spec: { user, groups, resourceAttributes } },
    });
    return status?.allowed ? [] : `${resourceAttributes.verb} ${neededId(resourceAttributes)}`;
  });
  const missing = (await Promise.all(reviews)).flat();
  return missing.length > 0 ? `${namespace}/${name} may not ${listSome(missing)}` : undefined;
}

export async function checkLeases(cluster: Cluster, ring: RingWithStatus): Promise<string> {
  const { leases: all, clashes, ready } = (await cluster.shardsOf(ring)).membership;
  const clash = clashes[0]?.[0];
  if (clash) throw new Error(`two Leases are named ${clash.name}: delete the wrong one, or set spec.members`);
  const overdue = all.filter(isLabelledExpired).map(({ name }) => name);
  if (overdue.length > 0) throw new Error(`${listSome(overdue)} stopped renewing: look at the pod`);
  if (ready.length === 0) throw new Error("no shard holds a Lease: start the ring's controller");
  return `${counted(ready.length, 'shard')} ready`;
}

export async function checkStrays(cluster: Cluster, ring: RingWithStatus): Promise<string> {
  await cluster.allResourcesOf(ring);
  if ((await cluster.survey(ring)).strays > 0) {
    // Those that the sharder is relabelling right now are no fault.
    await sleep(RECHECK_MS);
    const { strays } = await cluster.survey(ring);
    if (strays > 0) throw new Error(`${counted(strays, 'object')} without the right shard: see shardctl status`);
  }
  return 'every object is on its shard';
}
