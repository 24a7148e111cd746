/** A sharder, and a controller that was not written for it: as its makers ship it, or in a sidecar ring. */
import assert from 'node:assert/strict';
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { App, Chart, Duration } from 'cdk8s';
import { isOurKey, webhookConfigurationName } from '../../src/api/labels';
import { SIDECAR_CONTAINER } from '../../src/api/config/sidecar';
import { reportOf } from '../../src/api/reports/sidecar';
import { RING_RESOURCE, type RingStatus } from '../../src/api/ring/schema';
import { SIDECAR_RING, claimName } from '../../src/api/shares/leases';
import { parseMap, plainPosition, servingShard, shardMapName } from '../../src/api/shares/map';
import { RECORD_LABEL, namespaceOfRecord, positionIn } from '../../src/api/shares/records';
import { ControllerRingCrd, type ISharder, Sharder } from '../../src/index';
import { configMaps, keyOf, leases, webhookConfigurations } from '../../src/kube/resource';
import { loadHash } from '../../src/placement/hash-ring';
import type { LocalCluster } from '../cluster/cluster';
import type { LocalPod } from '../cluster/pod';
import { eventually } from './eventually';
import { applyFolder, rolledOut } from './install';
import { conditionsOf } from './paas';
import { type RingUnderAudit, SidecarAudit } from './sidecar-audit';
import { LEASE_SECONDS, SHARDER_NAMESPACE } from './stack';

const SHARDER_USER = `system:serviceaccount:${SHARDER_NAMESPACE}:sharder`;

export interface StockController extends RingUnderAudit {
  /** The name of its workload. */
  readonly deployment: string;
  readonly kind?: 'Deployment' | 'StatefulSet';
  /** Adds its manifests to the chart, and with `sharded` a ring that has the Deployment as its member. */
  define(
    chart: Chart,
    sharded?: { readonly sharder: ISharder; readonly replicas: number; readonly ring?: object },
  ): void;
}

/** Without `shards`, the controller is unsharded. Returns the folder with the manifests. */
export function synthesizeStock(cluster: LocalCluster, controller: StockController, shards?: number): string {
  const app = new App({ outdir: mkdtempSync(join(cluster.dir, 'dist-')) });
  const crds = new Chart(app, 'crds');
  new ControllerRingCrd(crds, 'ControllerRing');
  const system = new Chart(app, 'sharder', { namespace: SHARDER_NAMESPACE });
  system.addDependency(crds);
  const sharder = new Sharder(system, 'Sharder', {
    createCrd: false,
    leaseDuration: Duration.seconds(LEASE_SECONDS),
    shutdownDelay: Duration.seconds(1),
  });
  const chart = new Chart(app, 'controller', { namespace: controller.namespace });
  chart.addDependency(system);
  controller.define(chart, shards === undefined ? undefined : { sharder, replicas: shards });
  app.synth();
  return app.outdir;
}

/** Resolves when the pods are ready; namespaces may still be moving. Nothing is pruned. */
export async function deployStock(cluster: LocalCluster, controller: StockController, shards?: number): Promise<void> {
  await applyFolder(cluster, synthesizeStock(cluster, controller, shards), '--server-side', '--force-conflicts');
  await rolledOut(cluster, SHARDER_NAMESPACE, 'deployment/sharder');
  await rolledOut(cluster, controller.namespace, `${controller.kind ?? 'Deployment'}/${controller.deployment}`);
}

const isShard = ({ annotations }: LocalPod) => SIDECAR_RING in annotations;

/** All that have run, sharded or not. */
export const replicasOf = (cluster: LocalCluster, { namespace, deployment }: StockController): LocalPod[] =>
  cluster.allPods.filter((pod) => pod.namespace === namespace && pod.name.startsWith(`${deployment}-`));

/** Those that are not being deleted. */
export const shardPods = (cluster: LocalCluster, controller: StockController): LocalPod[] =>
  replicasOf(cluster, controller).filter((pod) => isShard(pod) && !pod.terminating);

export const statusOf = async ({ client }: LocalCluster, { ring }: StockController): Promise<RingStatus> =>
  (await client.get<any>(RING_RESOURCE, { name: ring })).status;

const mapOf = async ({ client }: LocalCluster, { ring, namespace }: StockController) =>
  parseMap((await client.get(configMaps, { namespace, name: shardMapName(ring) })).data);

/** The shard of each namespace, by the map and the records. */
export async function homesOf(cluster: LocalCluster, controller: StockController, tenants: string[]) {
  const [map, hash] = [await mapOf(cluster, controller), await loadHash()];
  const records = await cluster.client.list(leases, { labelSelector: `${RECORD_LABEL}=${controller.ring}` });
  const recorded = new Map(
    records.map(({ metadata }) => [namespaceOfRecord(metadata.name), positionIn(metadata.annotations)]),
  );
  const homeOf = (name: string) => servingShard(map, hash, name, recorded.get(name) ?? plainPosition(name))!;
  return Object.fromEntries(tenants.map((name) => [name, homeOf(name)]));
}

/** The pod that holds the shard. It needs no sharder to tell. */
export async function holderOf(cluster: LocalCluster, controller: StockController, shard: string): Promise<LocalPod> {
  const { spec } = await cluster.client.get(leases, { namespace: controller.namespace, name: claimName(shard) });
  const pod = cluster.allPods.find(({ uid }) => uid === spec?.holderIdentity);
  assert.ok(pod, `nobody holds shard ${shard}`);
  return pod;
}

/** Throws unless so many shards each have one pod, which is ready and at work on the shard's share. */
export async function assertAtWork(cluster: LocalCluster, controller: StockController, count: number): Promise<void> {
  const { shards, round } = await mapOf(cluster, controller);
  assert.ok(!round, 'a round is under way');
  const holders = [];
  for (const [shard, { revision }] of Object.entries(shards)) {
    const { metadata } = await cluster.client.get(leases, { namespace: controller.namespace, name: claimName(shard) });
    const report = reportOf(metadata.annotations);
    assert.ok(
      report?.controller === 'AtWork' && report.view?.revision === revision,
      `shard ${shard} of revision ${revision} reports ${JSON.stringify(report)}`,
    );
    holders.push((await holderOf(cluster, controller, shard)).name);
  }
  const pods = shardPods(cluster, controller);
  assert.deepEqual(
    pods.map(({ ready }) => ready),
    Array(count).fill(true),
  );
  assert.deepEqual(holders.sort(), pods.map(({ name }) => name).sort());
}

/** Waits until so many shards are at work, and the ring says that all is well. Resolves with each namespace's shard. */
export function atRest(cluster: LocalCluster, controller: StockController, tenants: string[], shards: number) {
  return eventually(async () => {
    const conditions = Object.values(await conditionsOf(cluster, controller.ring));
    const fault = conditions.find(({ type, status }) => status !== 'True' && type !== 'HandoversAllowed');
    assert.ok(!fault, `${fault?.reason}: ${fault?.message}`);
    const pods = (await statusOf(cluster, controller)).members!.map(({ pod }) => pod);
    assert.deepEqual(
      pods.sort(),
      shardPods(cluster, controller)
        .map(({ name }) => name)
        .sort(),
    );
    await assertAtWork(cluster, controller, shards);
    return homesOf(cluster, controller, tenants);
  }, 240_000);
}

/** The same, and until every shard has some. */
export function spreadOver(cluster: LocalCluster, controller: StockController, tenants: string[], shards: number) {
  return eventually(async () => {
    const working = new Set(Object.values(await atRest(cluster, controller, tenants, shards)));
    assert.equal(working.size, shards, `only ${working.size} of ${shards} shards have namespaces`);
  }, 240_000);
}

/** Waits until another pod holds the shard that this one did. */
export function replaced(
  cluster: LocalCluster,
  controller: StockController,
  shard: string,
  pod: LocalPod,
): Promise<void> {
  return eventually(async () => assert.notEqual((await holderOf(cluster, controller, shard)).uid, pod.uid), 120_000);
}

/** The reason of each write that a sidecar has logged as refused. */
export const refusalsOf = (cluster: LocalCluster, controller: StockController): string[] =>
  replicasOf(cluster, controller)
    .filter(isShard)
    .flatMap((pod) => pod.containerNamed(SIDECAR_CONTAINER).log.split('\n'))
    .filter((line) => line.includes('refused a write'))
    .map((line) => JSON.parse(line).reason);

/** What the audit log says so far. The cluster needs the option `audit`. */
export function auditOf(cluster: LocalCluster, controller: StockController): SidecarAudit {
  const replicas = replicasOf(cluster, controller).map((pod) => ({
    name: pod.name,
    uid: pod.uid,
    sharded: isShard(pod),
    runs: pod.main[0].runs,
  }));
  return new SidecarAudit(controller, cluster.controlPlane.audit.writes(), replicas, SHARDER_USER);
}

/** The audit's verdict, and what the cluster holds now. */
export async function verdictOf(cluster: LocalCluster, controller: StockController): Promise<Record<string, string[]>> {
  const { client } = cluster;
  const lists = await Promise.all(
    controller.resources.map((resource) => client.list(resource, { metadataOnly: true })),
  );
  const labelled = lists.flat().filter(({ metadata }) => Object.keys(metadata.labels ?? {}).some(isOurKey));
  const webhooks = (await client.list(webhookConfigurations)).filter(
    ({ metadata }) => metadata.name === webhookConfigurationName(controller.ring),
  );
  return {
    ...auditOf(cluster, controller).verdict(),
    'no object labelled, and no webhook configuration': [...labelled, ...webhooks].map(({ metadata }) =>
      keyOf(metadata),
    ),
  };
}

/** The promises that were broken. */
export const brokenOf = (verdict: Record<string, string[]>) =>
  Object.entries(verdict).filter(([, violations]) => violations.length > 0);
