/** Checks of one ring. */
import type { V1SubjectAccessReview } from '@kubernetes/client-node';
import { serviceAccountUser } from '../../api/names';
import { type GroupResource, resourceId } from '../../api/ring';
import { ringResources, sharderNeeds } from '../../api/topology';
import { listSome } from '../../api/validation';
import { leases } from '../../kube/resource';
import { sleep } from '../../runtime/clock';
import type { Cluster } from '../cluster';
import { type Ring, shardsOf } from '../survey';
import { counted } from '../terminal';

const SECOND_LOOK_MS = 2000;

export async function checkReady(cluster: Cluster, ring: Ring): Promise<string> {
  await cluster.allResourcesOf(ring);
  const { observedGeneration, conditions = [] } = ring.status ?? {};
  if (observedGeneration !== ring.generation) throw new Error("no sharder has seen this spec: see the sharder's log");
  const fault = conditions.find(
    ({ type, status, reason }) =>
      status !== 'True' && (type === 'Ready' || (type === 'Converged' && reason !== 'Moving')),
  );
  if (fault) throw new Error(`${fault.reason}: ${fault.message}`);
  return 'the sharder serves it';
}

interface Need extends GroupResource {
  readonly verb: string;
  readonly namespace?: string;
}

const needs = (resources: readonly GroupResource[], verbs: string[], namespace?: string): Need[] =>
  resources.flatMap(({ group, resource }) => verbs.map((verb) => ({ group, resource, verb, namespace })));

export async function checkPermissions(cluster: Cluster, { spec, sharding, sharderNamespace }: Ring): Promise<string> {
  const resources = ringResources(spec);
  const { namespace = '', serviceAccountNames = [] } = spec.members ?? {};
  const ofSharder = Object.entries(sharderNeeds(resources, sharding)).flatMap(([verb, on]) => needs(on, [verb]));
  const ofShard = [
    ...needs(resources, ['list', 'watch']),
    ...needs(spec.resources, ['patch']),
    ...needs([leases], ['get', 'create', 'update'], namespace),
  ];
  const lacking = await Promise.all([
    lacks(cluster, sharderNamespace, 'sharder', ofSharder),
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
    return status?.allowed ? [] : `${resourceAttributes.verb} ${resourceId(resourceAttributes)}`;
  });
  const missing = (await Promise.all(reviews)).flat();
  return missing.length > 0 ? `${namespace}/${name} may not ${listSome(missing)}` : undefined;
}

export async function checkLeases(cluster: Cluster, ring: Ring): Promise<string> {
  const shards = shardsOf(ring, await cluster.leasesOf(ring));
  const twin = shards.find(({ name }, index) => shards[index + 1]?.name === name);
  if (twin) throw new Error(`two Leases are named ${twin.name}: delete the wrong one, or set spec.members`);
  const overdue = shards.filter(({ state }) => state === 'expired' || state === 'uncertain').map(({ name }) => name);
  if (overdue.length > 0) throw new Error(`${listSome(overdue)} stopped renewing: look at the pod`);
  const ready = shards.filter((shard) => shard.ready).length;
  if (ready === 0) throw new Error("no shard holds a Lease: start the ring's controller");
  return `${counted(ready, 'shard')} ready`;
}

export async function checkStrays(cluster: Cluster, ring: Ring): Promise<string> {
  await cluster.allResourcesOf(ring);
  if ((await cluster.survey(ring)).strays > 0) {
    // Those that the sharder is just now mending are no fault.
    await sleep(SECOND_LOOK_MS);
    const { strays } = await cluster.survey(ring);
    if (strays > 0) throw new Error(`${counted(strays, 'object')} without the right shard: see shardctl status`);
  }
  return 'every object is on its shard';
}
