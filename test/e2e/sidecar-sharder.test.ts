/** The sharder's side of a sidecar ring, with real pods whose Leases the test holds. */
import { join } from 'node:path';
import { drainLabel, pinAnnotation, shardLabel, webhookConfigurationName } from '../../src/api/labels';
import { SHARDER_METRICS } from '../../src/api/metrics';
import { configMaps, events, namespaces, webhookConfigurations } from '../../src/kube/resource';
import { eventually } from '../support/eventually';
import { DIST, rolledOut } from '../support/install';
import { manifestsIn } from '../support/manifests';
import { conditionBecomes, converged, createNamespaces, numbered, readyShards } from '../support/paas';
import { samplesOf, total } from '../support/samples';
import { SHARDER_NAMESPACE, leader, restart, scale } from '../support/stack';
import { BareShards } from './support/bare-shards';
import { scrape } from './support/scrape';
import { cluster, onCluster } from './support/suite';

const RING = 'stock';
const MEMBERS = 'stock-system';
const TEAMS = numbered('team', 24);
const CONFIG_MAPS = [{ group: '', resource: 'configmaps' }];
const SPEC = {
  resources: CONFIG_MAPS,
  members: { namespace: MEMBERS },
  namespaceSelector: { matchExpressions: [{ key: 'excluded', operator: 'DoesNotExist' }] },
  sharding: { settleSeconds: 2 },
  sidecar: {},
};

const apply = (items: object[], ...flags: string[]) =>
  cluster.kubectl(['apply', ...flags, '-f', '-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
const ring = (spec: object, name = RING) => ({
  apiVersion: 'sharding.timebertt.dev/v1alpha1',
  kind: 'ControllerRing',
  metadata: { name },
  spec,
});
const patchNamespace = (name: string, metadata: object) => cluster.client.patch(namespaces, { name }, { metadata });

async function installSharder(): Promise<void> {
  const crds = join(DIST, '0000-crds.k8s.yaml');
  await cluster.kubectl(['apply', '-f', crds]);
  await cluster.kubectl(['wait', '--for=condition=Established', '-f', crds]);
  await apply(Object.entries(manifestsIn(DIST)).find(([file]) => file.startsWith('0001'))![1]);
  await rolledOut(cluster, SHARDER_NAMESPACE, 'deployment/sharder');
}

async function grant(name: string, verbs: string, resource: string, namespace?: string): Promise<void> {
  const [kind, where] = namespace ? ['role', [`--namespace=${namespace}`]] : ['clusterrole', []];
  await cluster.kubectl(['create', kind, name, `--verb=${verbs}`, `--resource=${resource}`, ...where]);
  const binding = [`--${kind}=${name}`, `--serviceaccount=${SHARDER_NAMESPACE}:sharder`];
  await cluster.kubectl(['create', `${kind}binding`, name, ...binding, ...where]);
}

function workload(kind: 'Deployment' | 'StatefulSet', replicas: number) {
  cluster.images.idle = ['/bin/sleep', '3600'];
  const labels = { app: RING };
  const template = { metadata: { labels }, spec: { containers: [{ name: 'idle', image: 'idle' }] } };
  // Long enough for the new pod to get its Lease, which is what a sidecar's readiness stands for.
  const rollout = { minReadySeconds: 6, strategy: { rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } } };
  return {
    apiVersion: 'apps/v1',
    kind,
    metadata: { namespace: MEMBERS, name: RING },
    spec: { replicas, selector: { matchLabels: labels }, template, ...(kind === 'Deployment' && rollout) },
  };
}

async function settledOn(count: number, names = TEAMS) {
  await eventually(async () => expect(await readyShards(cluster, RING)).toHaveLength(count));
  return converged(cluster, names, RING, []);
}

async function evictions(): Promise<string[]> {
  const found = await cluster.client.list<any>(events, { fieldSelector: 'reason=ShardEvicted' });
  return found.map(({ message }) => /^Evicted pod \S+\/(\S+)/.exec(message)![1]).sort();
}

const countsOf = (placed: Record<string, string>) =>
  [...new Set(Object.values(placed))].map((shard) => Object.values(placed).filter((other) => other === shard).length);

async function ringLabelsOn(resource: typeof namespaces): Promise<string[]> {
  const all = await cluster.client.list(resource, { metadataOnly: true });
  return all.flatMap(({ metadata }) => Object.keys(metadata.labels ?? {})).filter((key) => key.endsWith(`/${RING}`));
}

const configurations = async () =>
  (await cluster.client.list(webhookConfigurations)).map(({ metadata }) => metadata.name);

onCluster("the sharder of a Deployment's sidecar ring", () => {
  let shards: BareShards;

  beforeAll(async () => {
    await installSharder();
    await createNamespaces(cluster, [MEMBERS, ...TEAMS]);
    await grant('count', 'list', 'configmaps');
    for (const namespace of TEAMS) await cluster.client.create(configMaps, { metadata: { namespace, name: 'work' } });
    shards = new BareShards(cluster, RING, MEMBERS);
  });

  test.each([
    ['the Object key', { sharding: { key: 'Object' } }, /sharding.key.*a sidecar ring is sharded by namespace/],
    ['a drain timeout', { sharding: { drainTimeoutSeconds: 5 } }, /drainTimeoutSeconds.*drains nothing/],
    ['no resources', { resources: [] }, /spec.resources.*at least one resource/],
    [
      'no drain timeout without sidecars',
      { sidecar: undefined, sharding: { drainTimeoutSeconds: 0 } },
      /drainTimeoutSeconds.*at least 1 s/,
    ],
  ])('the CRD refuses %s', async (_, fields, message) => {
    await expect(apply([ring({ ...SPEC, ...fields })], '--dry-run=server')).rejects.toThrow(message);
  });

  test('a ring that only observes needs no resources and no permissions, and places nothing', async () => {
    await apply([ring({ resources: [], sidecar: { observe: true } })]);
    await conditionBecomes(cluster, 'Ready', 'Reconciled', RING);
    expect(await conditionBecomes(cluster, 'Converged', 'Converged', RING)).toContain('only observes');
  });

  test('the CRD refuses a change of mode, in either direction', async () => {
    const labelRing = { resources: CONFIG_MAPS, sharding: { key: 'Namespace' } };
    const patch = (name: string, spec: object) =>
      cluster.kubectl(['patch', 'controllerring', name, '--type=merge', '-p', JSON.stringify({ spec })]);
    await apply([ring(labelRing, 'labelled')]);
    await expect(patch('labelled', { sidecar: {} })).rejects.toThrow('cannot change between labels and sidecars');
    await expect(patch(RING, { ...labelRing, sidecar: null })).rejects.toThrow('cannot change between');
  });

  test('the orphaned webhooks of a label ring are removed when it comes back with sidecars', async () => {
    const name = webhookConfigurationName('labelled');
    await eventually(async () => expect(await configurations()).toContain(name));
    await cluster.kubectl(['delete', 'controllerring', 'labelled', '--cascade=orphan']);
    await apply([ring({ resources: [], sidecar: { observe: true } }, 'labelled')]);
    await eventually(async () =>
      expect((await cluster.client.get(webhookConfigurations, { name })).webhooks).toBeUndefined(),
    );
  });

  test('the ring names the permission to evict, until it is granted', async () => {
    await apply([ring(SPEC)]);
    const message = await conditionBecomes(cluster, 'Ready', 'MissingPermissions', RING);
    expect(message).toContain(`may not create pods/eviction in ${MEMBERS}.`);
    await grant('evict', 'create', 'pods/eviction', MEMBERS);
    await conditionBecomes(cluster, 'Ready', 'Reconciled', RING);
  });

  test('every namespace is placed, with no webhook, no label on an object and no eviction', async () => {
    await apply([workload('Deployment', 2)]);
    const placed = await settledOn(2, [...TEAMS, 'kube-system', SHARDER_NAMESPACE]);
    expect(Math.min(...countsOf(placed))).toBeGreaterThanOrEqual(10);
    expect(await configurations()).not.toContain(webhookConfigurationName(RING));
    expect(await ringLabelsOn(configMaps)).toEqual([]);
    expect(await evictions()).toEqual([]);
  });

  test('a PodDisruptionBudget holds a scale-out up, and the ring says so', async () => {
    const budget = ['poddisruptionbudget', RING, `--namespace=${MEMBERS}`];
    await cluster.kubectl(['create', ...budget, `--selector=app=${RING}`, '--max-unavailable=0']);
    const before = await settledOn(2);
    await scale(cluster, 4, RING, MEMBERS);
    expect(await conditionBecomes(cluster, 'Converged', 'EvictionBlocked', RING)).toMatch(
      /Cannot evict pod stock-.*disruption budget/,
    );
    expect(await ringLabelsOn(namespaces)).toContain(drainLabel(RING));

    // The next leader finds the plan on the Namespaces and the Leases.
    await cluster.kubectl(['delete', 'pod', `--namespace=${SHARDER_NAMESPACE}`, (await leader(cluster)).name]);
    await cluster.kubectl(['delete', ...budget]);
    const after = await settledOn(4);
    expect(await evictions()).toEqual([...new Set(Object.values(before))].sort());
    expect(Math.min(...countsOf(after))).toBeGreaterThanOrEqual(4);
    const metrics = await scrape(await leader(cluster));
    expect(total(samplesOf(metrics, SHARDER_METRICS.evictions.name))).toBe(2);
  });

  test('a scale-in and a slow rolling update evict nobody', async () => {
    const before = await evictions();
    await scale(cluster, 2, RING, MEMBERS);
    await settledOn(2);
    await restart(cluster, RING, MEMBERS);
    expect(Math.min(...countsOf(await settledOn(2)))).toBeGreaterThanOrEqual(9);
    expect(await evictions()).toEqual(before);
  });

  test('a label that somebody removes is put back', async () => {
    const before = await settledOn(2);
    for (const name of TEAMS.slice(0, 6)) await patchNamespace(name, { labels: { [shardLabel(RING)]: null } });
    expect(await settledOn(2)).toEqual(before);
  });

  test.each([
    ['Moving', { gaining: 1 }, 'do not serve all their namespaces'],
    ['Moving', { namespaces: 1 }, 'do not serve all their namespaces'],
    ['WaitingForLeader', { waitingForLeader: 'old-pod' }, '"old-pod"'],
    ['WaitingForWatch', { gaining: 1, waitingForWatch: 'configmaps' }, '"configmaps"'],
  ])('Converged is %s while a sidecar reports %j', async (reason, report, words) => {
    const { 'team-0': shard } = await settledOn(2);
    shards.overrides.set(shard, report);
    expect(await conditionBecomes(cluster, 'Converged', reason, RING)).toContain(words);
    shards.overrides.clear();
  });

  test('the pod of a sidecar that has stopped is evicted, and its replacement inherits', async () => {
    const { 'team-0': shard } = await settledOn(2);
    const [before, its] = [await evictions(), shards.namespacesOf(shard)];
    shards.overrides.set(shard, { replace: 'SidecarRestarted' });
    await eventually(async () => expect(await evictions()).toEqual([...before, shard].sort()));
    const { 'team-0': replacement } = await settledOn(2);
    expect(replacement).not.toBe(shard);
    expect(shards.namespacesOf(replacement)).toEqual(its);
  });

  test('a namespace that leaves the selector loses its label with the pod', async () => {
    const { 'team-0': shard } = await settledOn(2);
    const before = await evictions();
    await patchNamespace('team-0', { labels: { excluded: 'true' } });
    await eventually(async () => {
      const { metadata } = await cluster.client.get(namespaces, { name: 'team-0' });
      expect(metadata.labels).not.toHaveProperty([shardLabel(RING)]);
    });
    await settledOn(2, TEAMS.slice(1));
    expect(await evictions()).toEqual([...before, shard].sort());
  });
});

onCluster("the sharder of a StatefulSet's sidecar ring", () => {
  test('a pin evicts one pod, whose namesake keeps the rest, long before rejoinSeconds are over', async () => {
    await installSharder();
    await createNamespaces(cluster, [MEMBERS, ...TEAMS]);
    await grant('count', 'list', 'configmaps');
    await grant('evict', 'create', 'pods/eviction', MEMBERS);
    new BareShards(cluster, RING, MEMBERS);
    const sharding = { ...SPEC.sharding, settleSeconds: 4, rejoinSeconds: 3600 };
    await apply([ring({ ...SPEC, sharding }), workload('StatefulSet', 2)]);
    const before = await settledOn(2);

    const pinned = TEAMS.find((name) => before[name] === 'stock-0')!;
    await patchNamespace(pinned, { annotations: { [pinAnnotation(RING)]: 'stock-1' } });
    await eventually(async () => expect(await settledOn(2)).toEqual({ ...before, [pinned]: 'stock-1' }));
    expect(await evictions()).toEqual(['stock-0']);
  });
});
