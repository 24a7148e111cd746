/** One short life of each kind of ring. */
import assert from 'node:assert/strict';
import { recordOf, shardLabel } from '../../src/api/labels';
import { ringHolder } from '../../src/api/ring/sidecar';
import { parseMap, plainPosition, servingShard, shardMapName } from '../../src/api/shares/map';
import { Informer } from '../../src/kube/informer';
import { configMaps, leases, namespaces } from '../../src/kube/resource';
import { loadHash } from '../../src/placement/hash-ring';
import { systemClock } from '../../src/runtime/clock';
import { type Installation, deployments, pods, rings } from './installation';
import { CONTROLLER, CONTROLLER_USER, RUN_LABEL, taskResource } from './manifests';

export type Say = (text: string) => void;

const statusesOf = ({ status }: any): any[] => [
  ...(status.initContainerStatuses ?? []),
  ...(status.containerStatuses ?? []),
];
const namesOf = (objects: any[]): string[] => objects.map(({ metadata }) => metadata.name);
const isTrue = ({ status }: any, wanted: string) =>
  status?.conditions?.some(({ type, status }: any) => type === wanted && status === 'True');

export function readyPods(installation: Installation, namespace: string, count: number): Promise<any[]> {
  return installation.until(`${namespace} has ${count} ready pods and no other`, async () => {
    const found = await installation.client.list(pods, { namespace });
    const ready = found.filter((pod) => isTrue(pod, 'Ready') && !pod.metadata.deletionTimestamp);
    assert(ready.length === count && found.length === count, `${ready.length} of ${found.length} are ready`);
    return found;
  });
}

/** A ring's tenants, each with one Task. The ring has the name of its controller's namespace. */
function tenantsOf(installation: Installation, ring: string, areLabelled: boolean) {
  const { client, run } = installation;
  const tasks = taskResource(run);
  const names = ['a', 'b', 'c', 'd'].map((suffix) => `${ring}-${suffix}`);
  let round = 0;

  async function create() {
    const labels = { [`${RUN_LABEL}-ring`]: ring };
    await installation.create(
      names.map((name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } })),
    );
    for (const namespace of names) await client.create(tasks, { metadata: { namespace, name: 'task' } });
  }

  async function podOf(namespace: string): Promise<string | undefined> {
    const recorded = recordOf(ring, (await client.get(namespaces, { name: namespace })).metadata).shard;
    if (areLabelled) return recorded;
    assert(recorded === undefined, `${namespace} records a shard`);
    const map = parseMap((await client.get(configMaps, { namespace: ring, name: shardMapName(ring) })).data);
    const shard = servingShard(map, await loadHash(), namespace, plainPosition(namespace));
    const { members = [], round } = (await client.get(rings, { name: ring })).status ?? {};
    return members.find(({ name, state }: any) => name === shard && state === 'AtWork' && !round)?.pod;
  }

  /** Changes each Task, and waits until the pod that its namespace is placed on has reconciled that. */
  async function servedBy(count: number) {
    const spec = { round: ++round };
    for (const namespace of names) await client.patch(tasks, { namespace, name: 'task' }, { spec });
    return installation.until(`${count} shards of ${ring} serve every namespace`, async () => {
      const served = [];
      for (const namespace of names) {
        const shard = await podOf(namespace);
        const { metadata, status }: any = await client.get(tasks, { namespace, name: 'task' });
        assert(shard, `${namespace} is not placed`);
        assert(status?.observedGeneration === metadata.generation, `${shard} has not reconciled ${namespace}`);
        assert(status.pod === shard, `${namespace} is placed on ${shard}, but ${status.pod} reconciled it`);
        const label = metadata.labels?.[shardLabel(ring)];
        assert(label === (areLabelled ? shard : undefined), `the shard label of the Task in ${namespace} is ${label}`);
        served.push({ namespace, shard, status });
      }
      const shards = [...new Set(served.map(({ shard }) => shard))].sort();
      const running = namesOf(await client.list(pods, { namespace: ring }));
      assert(shards.length === count, `the namespaces are on ${shards.join(', ')}`);
      assert(
        shards.every((shard) => running.includes(shard)),
        `of ${shards.join(', ')}, one has no pod`,
      );
      return served;
    });
  }
  return { tasks, create, servedBy };
}

function assertNoRestarts(found: any[]): void {
  const restarted = found.flatMap(statusesOf).filter(({ restartCount }) => restartCount > 0);
  assert(restarted.length === 0, `container ${restarted[0]?.name} has restarted`);
}

export async function labelRing(installation: Installation, manifests: any[], say: Say): Promise<void> {
  const { client, run } = installation;
  const ring = `${run}-label`;
  const tenants = tenantsOf(installation, ring, true);

  await installation.create(manifests);
  const [first] = await readyPods(installation, ring, 2);
  await tenants.create();
  const [{ namespace, shard }] = await tenants.servedBy(2);
  say('label ring: two shards serve four namespaces');

  await installation.until("the API server reaches the sharder's webhook", async () => {
    const { metadata } = await client.create(
      tenants.tasks,
      { metadata: { namespace, name: 'new' } },
      { dryRun: 'All' },
    );
    assert(metadata.labels?.[shardLabel(ring)] === shard, 'a new object did not get the label of its shard');
  });
  say('label ring: the webhook labels a new object');

  await client.delete(pods, { namespace: ring, name: first.metadata.name });
  const after = await readyPods(installation, ring, 2);
  await tenants.servedBy(2);
  assertNoRestarts(after);
  say('label ring: a pod was deleted, and the other one and its replacement serve every namespace');
  await installation.stopPods(ring);
}

export async function sidecarRing(installation: Installation, manifests: any[], say: Say): Promise<void> {
  const { client, run } = installation;
  const ring = `${run}-sidecar`;
  const tenants = tenantsOf(installation, ring, false);

  await installation.create(manifests);
  const [donor] = await readyPods(installation, ring, 1);
  await tenants.create();
  const [{ status }] = await tenants.servedBy(1);
  const election = await client.get(leases, { namespace: ring, name: 'leader' });
  assert.equal(election.spec?.holderIdentity, ringHolder(ring));
  say('sidecar ring: an unmodified controller leads, and serves four namespaces through its sidecar');

  // The local cluster runs its pods as processes, under the user who started it.
  const { containerID } = donor.status.containerStatuses[0];
  if (containerID) assert.equal(status.user, CONTROLLER_USER);
  const sidecarUser = donor.spec.initContainers[0].securityContext.runAsUser;
  say(
    containerID
      ? `sidecar ring: in ${containerID.split(':')[0]}, the controller is user ${status.user} and the sidecar ${sidecarUser}`
      : 'sidecar ring: the pods are not containers, so their users are not tested',
  );

  const evicted = await lastStateOf(installation, donor, () =>
    client.patch(deployments, { namespace: ring, name: CONTROLLER }, { spec: { replicas: 2 } }),
  );
  const byEviction = evicted.status.conditions.some(({ reason }: any) => reason === 'EvictionByEvictionAPI');
  assert(byEviction, 'the first pod has gone, but not by an eviction');
  // A kubelet does not always report how the containers of a deleted pod ended.
  const ends = statusesOf(evicted).filter(
    ({ state }) => state.terminated && state.terminated.reason !== 'ContainerStatusUnknown',
  );
  const codes = ends.map(({ name, state }) => `${name} ${state.terminated.exitCode}`).join(', ') || 'not reported';
  assert(
    ends.every(({ state }) => state.terminated.exitCode === 0),
    `the evicted pod's exit codes are: ${codes}`,
  );
  say(`sidecar ring: a second replica made the sharder evict the first (exit codes: ${codes})`);

  const served = await tenants.servedBy(2);
  const after = await readyPods(installation, ring, 2);
  for (const { namespace, shard } of served) {
    const own = served.flatMap((other) => (other.shard === shard ? [other.namespace] : [])).join();
    await installation.until(`${shard} sees its own namespaces and no other`, async () => {
      const { sees } = ((await client.get(tenants.tasks, { namespace, name: 'task' })) as any).status;
      assert(sees === own, `it sees ${sees}`);
    });
  }
  assertNoRestarts([evicted, ...after]);
  say('sidecar ring: two shards each see only their own namespaces, and no object is labelled');

  await client.delete(pods, { namespace: ring, name: after[0].metadata.name });
  const replaced = await readyPods(installation, ring, 2);
  await tenants.servedBy(2);
  assert(namesOf(replaced).includes(after[1].metadata.name), 'the pod that was not deleted has gone too');
  say('sidecar ring: a pod was deleted, and its replacement took its shard');

  const template = { metadata: { annotations: { [RUN_LABEL]: 'restarted' } } };
  await client.patch(deployments, { namespace: ring, name: CONTROLLER }, { spec: { template } });
  let hadFollower = false;
  await installation.until('the old pods have gone', async () => {
    const { members = [] } = (await client.get(rings, { name: ring })).status ?? {};
    hadFollower ||= members.some(({ follower }: any) => follower);
    const left = namesOf(await client.list(pods, { namespace: ring })).filter((one) => namesOf(replaced).includes(one));
    assert(left.length === 0, `these are left: ${left.join(', ')}`);
  });
  const rolled = await readyPods(installation, ring, 2);
  await tenants.servedBy(2);
  assert(hadFollower, 'no shard had a follower');
  assertNoRestarts([...replaced, ...rolled]);
  say('sidecar ring: a rollout with followers replaced both pods');
}

/** The pod as it was when it was deleted, which only a watch shows. */
async function lastStateOf(installation: Installation, { metadata }: any, cause: () => Promise<unknown>): Promise<any> {
  const watching = new AbortController();
  const informer = new Informer(installation.client, pods, {
    clock: systemClock,
    namespace: metadata.namespace,
    onError: () => undefined,
  });
  let last: any;
  informer.events.on('change', (_, current, previous) => {
    if (!current && previous?.metadata.uid === metadata.uid) last = previous;
  });
  const running = informer.run(watching.signal);
  try {
    await installation.until('pods are watched', async () => assert(informer.size > 0));
    await cause();
    await installation.until(`${metadata.name} is evicted`, async () => assert(last, 'it is still there'));
    return last;
  } finally {
    watching.abort();
    await running;
  }
}
