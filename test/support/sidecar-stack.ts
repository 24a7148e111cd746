/** A sharder, and a controller that was not written for it: as its makers ship it, or in a sidecar ring. */
import assert from 'node:assert/strict';
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { App, Chart, Duration } from 'cdk8s';
import { RING_LABEL, isOurKey, shardLabel, webhookConfigurationName } from '../../src/api/labels';
import { SIDECAR_CONTAINER } from '../../src/api/config/sidecar';
import { reportOf } from '../../src/api/reports/sidecar';
import { ControllerRingCrd, type ISharder, Sharder } from '../../src/index';
import { keyOf, leases, namespaces, webhookConfigurations } from '../../src/kube/resource';
import type { LocalCluster } from '../cluster/cluster';
import type { LocalPod } from '../cluster/pod';
import { eventually } from './eventually';
import { applyFolder, rolledOut } from './install';
import { converged } from './paas';
import { type RingUnderAudit, SidecarAudit } from './sidecar-audit';
import { LEASE_SECONDS, SHARDER_NAMESPACE } from './stack';

const SHARDER_USER = `system:serviceaccount:${SHARDER_NAMESPACE}:sharder`;

export interface StockController extends RingUnderAudit {
  /** The name of its Deployment. */
  readonly deployment: string;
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
  await rolledOut(cluster, controller.namespace, `deployment/${controller.deployment}`);
}

const isShard = ({ containers }: LocalPod) => containers.some(({ name }) => name === SIDECAR_CONTAINER);

/** All that have run, sharded or not. */
export const replicasOf = (cluster: LocalCluster, { namespace, deployment }: StockController): LocalPod[] =>
  cluster.allPods.filter(
    (pod) => pod.namespace === namespace && new RegExp(`^${deployment}(-canary)?-\\w+-\\w+$`).test(pod.name),
  );

/** Those that are not being deleted. */
export const shardPods = (cluster: LocalCluster, controller: StockController): LocalPod[] =>
  replicasOf(cluster, controller).filter((pod) => isShard(pod) && !pod.terminating);

/** Waits until so many shards are ready, have gained all their namespaces, and no move is planned. */
export function atRest(cluster: LocalCluster, controller: StockController, tenants: string[], shards: number) {
  const { ring, namespace } = controller;
  return eventually(async () => {
    const placements = await converged(cluster, tenants, ring, []);
    const pods = shardPods(cluster, controller);
    assert.deepEqual(
      pods.map(({ ready }) => ready),
      Array(shards).fill(true),
    );
    const held = (await cluster.client.list(leases, { namespace, labelSelector: `${RING_LABEL}=${ring}` })).filter(
      ({ metadata, spec }) => spec?.holderIdentity === metadata.name,
    );
    assert.deepEqual(held.map(({ metadata }) => metadata.name).sort(), pods.map(({ name }) => name).sort());
    for (const { name, annotations } of held.map(({ metadata }) => metadata)) {
      const report = reportOf(annotations);
      const serves = Object.values(placements).filter((shard) => shard === name).length;
      const done = report && !report.replace && report.gaining === 0 && report.namespaces >= serves;
      assert.ok(done, `shard ${name} has ${serves} namespaces, and reports ${JSON.stringify(report)}`);
    }
    return placements;
  }, 120_000);
}

/** The same, and until every shard has some. */
export function spreadOver(cluster: LocalCluster, controller: StockController, tenants: string[], shards: number) {
  return eventually(async () => {
    const working = new Set(Object.values(await atRest(cluster, controller, tenants, shards)));
    assert.equal(working.size, shards, `only ${working.size} of ${shards} shards have namespaces`);
  }, 120_000);
}

/** Waits until no namespace is on this pod. */
export function failedOver({ client }: LocalCluster, { ring }: StockController, { name }: LocalPod): Promise<void> {
  return eventually(async () => {
    const left = await client.list(namespaces, { labelSelector: `${shardLabel(ring)}=${name}` });
    assert.equal(left.length, 0, `shard ${name} still has ${left.length} namespaces`);
  }, 120_000);
}

/** What the audit log says so far. The cluster needs the option `audit`. */
export function auditOf(cluster: LocalCluster, controller: StockController): SidecarAudit {
  const replicas = replicasOf(cluster, controller).map((pod) => ({
    name: pod.name,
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
