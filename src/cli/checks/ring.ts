/** Checks of one ring. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { V1SubjectAccessReview } from '@kubernetes/client-node';
import { serviceAccountUser } from '../../api/names';
import { type NeededResource, neededId, sharderNeeds, verbByVerb } from '../../api/ring/permissions';
import type { GroupResource } from '../../api/ring/schema';
import { ringResources } from '../../api/ring/topology';
import { shardMapName } from '../../api/shares/map';
import { listSome } from '../../api/validation';
import { unlessNotFound } from '../../kube/errors';
import { configMaps, leases, namespaces } from '../../kube/resource';
import { isLabelledExpired } from '../../membership/lease-state';
import { type Cluster, pods } from '../cluster';
import type { RingWithStatus } from '../ring';
import { counted } from '../terminal';
import { readSharderPod } from './install';

const RECHECK_MS = 2000;

export async function checkReady(cluster: Cluster, ring: RingWithStatus): Promise<string> {
  await cluster.allResourcesOf(ring);
  return judgeConditions(ring);
}

/** A label ring serves on while it moves namespaces. A sidecar ring restarts pods, so every condition counts. */
export function judgeConditions({ status, generation, kind }: RingWithStatus): string {
  const { observedGeneration, conditions = [] } = status ?? {};
  if (observedGeneration !== generation) throw new Error("no sharder has seen this spec: see the sharder's log");
  const fault = conditions.find(
    ({ type, status: value, reason }) =>
      value !== 'True' &&
      (kind.hasMap ||
        type === 'Ready' ||
        reason === 'PoolUnavailable' ||
        (type === 'Converged' && reason !== 'Moving')),
  );
  if (fault) throw new Error(`${fault.reason}: ${fault.message}`);
  return 'the sharder serves it';
}

interface Need extends NeededResource {
  readonly verb: string;
}

const READ = ['get', 'list', 'watch'];

const needs = (resources: readonly GroupResource[], verbs: string[], namespace?: string, name?: string): Need[] =>
  resources.flatMap(({ group, resource }) => verbs.map((verb) => ({ group, resource, verb, namespace, name })));

/** For the sidecar's own requests. Those that it forwards are the controller's. */
function sidecarNeeds({ name, spec }: RingWithStatus, namespace: string): Need[] {
  const election = spec.sidecar?.leaderElectionLease;
  return [
    ...needs([namespaces], READ),
    ...needs([pods], READ, namespace),
    ...needs([configMaps], READ, namespace, shardMapName(name)),
    ...needs([leases], ['list', 'watch'], namespace),
    ...(election ? needs([leases], ['get', 'update'], election.namespace, election.name) : []),
    ...(election ? needs([leases], ['create'], election.namespace) : []),
  ];
}

export async function checkPermissions(cluster: Cluster, ring: RingWithStatus): Promise<string> {
  const { spec, kind, sharderNamespace } = ring;
  const { namespace = '', serviceAccountNames = [] } = spec.members ?? {};
  const ofSharder = verbByVerb(sharderNeeds(ring.name, spec));
  const ofShard = [
    ...needs(ringResources(spec), ['list', 'watch']),
    // In a label ring, a controller acknowledges a drain with a patch.
    ...(kind.labelsObjects ? needs(spec.resources, ['patch']) : []),
    ...(kind.hasMap ? sidecarNeeds(ring, namespace) : []),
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
