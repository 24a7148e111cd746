/** Installs the release of label rings from its own manifests, fills the cluster, and upgrades it to this checkout's dist/. */
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { webhookConfigurationName } from '../../src/api/labels';
import { SHARDER_METRICS } from '../../src/api/metrics';
import { type ObjectMeta, configMaps, namespaces, secrets, webhookConfigurations } from '../../src/kube/resource';
import { leaseLosses, unsafeMoves } from '../chaos/audit';
import { type Change, recordHistory } from '../chaos/history';
import type { LocalPod } from '../cluster/pod';
import { eventually } from '../support/eventually';
import { DIST, applyFolder, rolledOut } from '../support/install';
import { manifestsIn } from '../support/manifests';
import * as paas from '../support/paas';
import { RELEASES, abbreviated, buildRelease } from '../support/releases';
import { samplesOf, total } from '../support/samples';
import { scratchFolder } from '../support/scratch';
import { buildShardctl } from '../support/shardctl';
import { SHARDER_NAMESPACE, SHARD_NAMESPACE, leader, restart } from '../support/stack';
import { scrape } from '../e2e/support/scrape';
import { cluster, onCluster } from '../e2e/support/suite';

/** Many namespaces of one weight, so that the ring is well inside the balance at which it moves nothing. */
const TEAMS = paas.numbered('team', 36);
const APPS = ['web', 'worker'];
/** Each App has a Secret, and both are main objects. */
const WEIGHT_OF_ONE = APPS.length * 2;
/** The default of `settleSeconds`, for which a new leader holds handovers back, and a margin. */
const SETTLE_MS = 15_000 + 3000;
/** As the release spells them. Today's constants would follow a change that broke them. */
const [PIN, WEIGHT] = ['pin', 'weight'].map((key) => `${key}.alpha.sharding.timebertt.dev/${paas.RING}`);
const NEW_OBJECT_PREFIX = 'created-meanwhile-';

type Version = 'released' | 'new';
const VERSION_LABEL = 'example.com/version';
const versionOf = (pod: LocalPod) => (pod.labels[VERSION_LABEL] ?? 'released') as Version;
const sharders = () => cluster.pods(SHARDER_NAMESPACE);
const crashes = () =>
  cluster.allPods.flatMap(({ name, exitCodes }) => exitCodes.filter(Boolean).map((code) => `${name}: ${code}`));
const isDeployment = (name: string) => (object: any) => object.kind === 'Deployment' && object.metadata.name === name;

const objectsIn = (folder: string) => Object.values(manifestsIn(folder)).flat();
const apply = (items: object[]) =>
  cluster.kubectl(['apply', '-f', '-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));

/** This checkout's objects. A label on the pods tells them apart, and rolls them even if a bundle has not changed. */
function newObjects(): any[] {
  const objects = objectsIn(DIST);
  for (const { kind, spec } of objects) if (kind === 'Deployment') spec.template.metadata.labels[VERSION_LABEL] = 'new';
  return objects;
}

/** Waits until a replica of this version leads, has counted every object, and wants to move nothing. Resolves with the ring's weight. */
function leaderAtRest(version: Version): Promise<number> {
  return eventually(async () => {
    const pod = await leader(cluster);
    expect(versionOf(pod)).toBe(version);
    const metrics = await scrape(pod);
    const load = total(samplesOf(metrics, SHARDER_METRICS.load.name));
    expect(load).toBeGreaterThanOrEqual(TEAMS.length * WEIGHT_OF_ONE);
    const conditions = samplesOf(metrics, SHARDER_METRICS.condition.name);
    expect(conditions.find(({ labels }) => labels.type === 'Converged')?.value).toBe(1);
    return load;
  }, 90_000);
}

/** Creates ConfigMaps, which have no weight, for as long as the work takes. */
async function whileCreating(work: () => Promise<unknown>): Promise<void> {
  let working = true;
  const keepCreating = async () => {
    for (let index = 0; working; index++) {
      const metadata = { namespace: TEAMS[index % TEAMS.length], generateName: NEW_OBJECT_PREFIX };
      await cluster.client.create(configMaps, { metadata });
      await sleep(200);
    }
  };
  await Promise.all([keepCreating(), work().finally(() => (working = false))]);
}

/** Any write to the Secret changes its resourceVersion. */
async function webhookState() {
  const secret = await cluster.client.get(secrets, { namespace: SHARDER_NAMESPACE, name: 'sharder-webhook-tls' });
  const configuration = await cluster.client.get(webhookConfigurations, { name: webhookConfigurationName(paas.RING) });
  const caBundles = new Set(configuration.webhooks!.map(({ clientConfig }) => clientConfig.caBundle));
  return { certificateVersion: secret.metadata.resourceVersion, uid: configuration.metadata.uid, caBundles };
}

const allNamespaces = async () => (await cluster.client.list(namespaces)).map(({ metadata }) => metadata);
const labelsOf = (all: ObjectMeta[]) => all.map(({ labels }) => labels);

const summary = ({ kind, namespace, name, shard, draining }: Change) =>
  `${kind} ${namespace}/${name} is ${draining ? 'draining from' : 'on'} ${shard ?? 'no shard'}`;

function upgradeFrom(release: string): void {
  /** The shard and drain labels before the upgrade, and every change to them since. */
  let history: Change[];
  /** The shard of each of the ring's namespaces before the upgrade. */
  let homes: Record<string, string>;
  let loadBefore: number;
  let namespacesBefore: ObjectMeta[];
  /** The release's shards can lose their Leases while the cluster is filled, which is no matter of the upgrade. */
  let crashesBefore: string[];
  let webhookBefore: Awaited<ReturnType<typeof webhookState>>;

  /** Each time that an object or a Namespace was seen anywhere but at rest on its original shard. */
  const moves = () =>
    history.filter(({ kind, namespace, name, shard, draining, previous }) => {
      // The webhook fails open, so a new object may have to wait for its first label.
      const awaitsLabel = name.startsWith(NEW_OBJECT_PREFIX) && !previous && !shard;
      return kind !== 'Lease' && namespace in homes && !awaitsLabel && (draining || shard !== homes[namespace]);
    });

  async function expectNothingChanged(): Promise<void> {
    expect(moves().map(summary)).toEqual([]);
    expect(await paas.converged(cluster, Object.keys(homes))).toEqual(homes);
    expect(leaseLosses(history)).toEqual([]);
    expect(await webhookState()).toEqual(webhookBefore);
  }

  beforeAll(async () => {
    await applyFolder(cluster, join(buildRelease(release), 'dist'));
    await rolledOut(cluster, SHARDER_NAMESPACE, 'deployment/sharder');
    await rolledOut(cluster, SHARD_NAMESPACE, `deployment/${paas.RING}`);
    await paas.converged(cluster, ['default']);
    await paas.createNamespaces(cluster, TEAMS);
    await cluster.client.patch(
      namespaces,
      { name: TEAMS[0] },
      { metadata: { annotations: { [WEIGHT]: `${WEIGHT_OF_ONE + 2}` } } },
    );
    await paas.createApps(cluster, TEAMS, APPS);
    await paas.chainsAtRest(cluster, TEAMS);
    // A leader counts the objects when it starts, and then only at a sweep.
    await restart(cluster, 'sharder', SHARDER_NAMESPACE);
    loadBefore = await leaderAtRest('released');

    const placed = (await cluster.client.list(namespaces)).filter((namespace) => paas.shardOf(namespace));
    homes = await paas.converged(cluster, [...new Set([...TEAMS, ...placed.map(({ metadata }) => metadata.name)])]);
    history = await recordHistory(cluster);
    webhookBefore = await webhookState();
    namespacesBefore = await allNamespaces();
    crashesBefore = crashes();
  }, 300_000);

  test('no object moves when the CRDs, the sharder and the ring are upgraded under released shards', async () => {
    expect(new Set(Object.values(homes)).size).toBe(3);
    expect(history.filter(({ kind }) => kind === 'App')).toHaveLength(TEAMS.length * APPS.length);
    const released = sharders();

    await whileCreating(async () => {
      await apply(newObjects().filter(({ kind }) => kind === 'CustomResourceDefinition'));
      // kubectl validates by the published schema, which follows the CRD after a moment.
      await eventually(() => apply(newObjects().filter(({ kind }) => kind === 'ControllerRing')));
      await apply(newObjects().filter((object) => !isDeployment(paas.RING)(object)));
      await rolledOut(cluster, SHARDER_NAMESPACE, 'deployment/sharder');
      await leaderAtRest('new');
      await sleep(SETTLE_MS);
    });

    await expectNothingChanged();
    // The shards' own Namespace is among the manifests.
    const ofTeams = (all: ObjectMeta[]) => all.filter(({ name }) => name in homes && name !== SHARD_NAMESPACE);
    expect(ofTeams(await allNamespaces())).toEqual(ofTeams(namespacesBefore));
    expect(await leaderAtRest('new')).toBe(loadBefore);
    expect(released.map(({ exitCodes }) => exitCodes)).toEqual([[0], [0]]);
    expect(sharders().map(versionOf)).toEqual(['new', 'new']);
    expect(cluster.pods(SHARD_NAMESPACE).map(versionOf)).toEqual(['released', 'released', 'released']);
  });

  test('the new sharder hands a pinned namespace over between released shards, and the watch sees only that move', async () => {
    await leaderAtRest('new');
    // From the fullest shard to the emptiest, so that the balance asks for no other move.
    const teamsOn = (shard: string) => TEAMS.filter((name) => homes[name] === shard);
    const [emptiest, , fullest] = (await paas.readyShards(cluster)).sort(
      (a, b) => teamsOn(a).length - teamsOn(b).length,
    );
    const [name] = teamsOn(fullest);

    const annotations = { [PIN]: emptiest };
    await cluster.client.patch(namespaces, { name }, { metadata: { annotations } });

    await eventually(() => {
      const arrived = moves().filter(({ shard }) => shard === emptiest);
      expect(new Set(arrived.map(({ kind }) => kind))).toEqual(new Set(['Namespace', 'App', 'Secret', 'ConfigMap']));
    });
    expect((await paas.chainsAtRest(cluster, TEAMS))[name]).toBe(emptiest);
    expect(
      moves()
        .filter(({ namespace }) => namespace !== name)
        .map(summary),
    ).toEqual([]);
  });

  test("when the controller is upgraded too, every object ends on its namespace's shard", async () => {
    await whileCreating(async () => {
      await apply(newObjects());
      await rolledOut(cluster, SHARD_NAMESPACE, `deployment/${paas.RING}`);
    });
    const shards = cluster.pods(SHARD_NAMESPACE);
    expect(shards.map(versionOf)).toEqual(['new', 'new', 'new']);

    await eventually(async () => {
      await paas.converged(cluster, Object.keys(homes));
      const placed = Object.values(await paas.chainsAtRest(cluster, TEAMS));
      expect(new Set(placed)).toEqual(new Set(shards.map(({ name }) => name)));
    });
    expect(unsafeMoves(history, ['App', 'Secret'])).toEqual([]);
    expect(crashes()).toEqual(crashesBefore);
    expect(labelsOf(await allNamespaces())).toEqual(labelsOf(namespacesBefore));
  });

  test("cleanup removes the Namespaces' old labels where they are stale, and nothing moves", async () => {
    const before = await paas.converged(cluster, Object.keys(homes));
    // As one that has not moved since the upgrade.
    const [key, name] = [`shard.alpha.sharding.timebertt.dev/${paas.RING}`, TEAMS[0]];
    const metadata = { labels: { [key]: before[name] }, annotations: { [key]: null } };
    await cluster.client.patch(namespaces, { name }, { metadata });
    const since = history.length;

    const shardctl = buildShardctl(scratchFolder());
    expect((await shardctl(['cleanup', paas.RING, `--kubeconfig=${cluster.kubeconfig}`])).code).toBe(0);
    expect(await cluster.client.list(namespaces, { labelSelector: key })).toMatchObject([{ metadata: { name } }]);
    expect(await paas.converged(cluster, Object.keys(homes))).toEqual(before);
    expect(history.slice(since).filter(({ kind }) => kind !== 'Lease')).toEqual([]);
  });
}

const title = `an upgrade of a label ring from ${abbreviated(RELEASES.labelRings)}`;
onCluster(title, () => upgradeFrom(RELEASES.labelRings));
