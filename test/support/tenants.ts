import assert from 'node:assert/strict';
import { hasCode, unlessNotFound } from '../../src/kube/errors';
import { Informer } from '../../src/kube/informer';
import { type Resource, namespaces } from '../../src/kube/resource';
import { systemClock } from '../../src/runtime/clock';
import type { Write } from '../cluster/audit-log';
import type { LocalCluster } from '../cluster/cluster';
import { TENANT_LABELS, controllerManager } from './controller-manager';
import { eventually } from './eventually';
import { type Absence, replicaSetsOfDeleted } from './own-races';
import { deployments, pods } from './resources';

const RBAC = 'rbac.authorization.k8s.io';
const roleBindings: Resource = { group: RBAC, version: 'v1', resource: 'rolebindings', kind: 'RoleBinding' };
const LONGEST_WAIT_MS = 180_000;

/** Repeats a request through an outage of the API server. These codes say that an earlier attempt was stored. */
const through = (request: () => Promise<unknown>, ...codes: number[]) =>
  eventually(() => request().catch((error) => assert.ok(hasCode(error, ...codes), error)));

interface Account {
  /** By Deployment. */
  readonly replicas: Map<string, number>;
  /** What has been asked of the controller. */
  readonly asked: { 'create pods': number; 'delete pods': number; 'create replicasets': number };
  /** The uid of every pod that a watch has shown. */
  readonly seen: Set<string>;
}

/** Namespaces with Deployments, and an account of every pod that was asked for. No pod is run. */
export class Tenants {
  static async start(cluster: LocalCluster): Promise<Tenants> {
    const tenants = new Tenants(cluster);
    const informer = new Informer(cluster.client, pods, { clock: systemClock, metadataOnly: true, onError: () => {} });
    informer.events.on('change', (_, pod) => {
      if (pod) tenants.accounts.get(pod.metadata.namespace!)?.seen.add(pod.metadata.uid);
    });
    void informer.run(cluster.signal);
    await informer.whenSynced(cluster.signal);
    return tenants;
  }

  private readonly accounts = new Map<string, Account>();
  private readonly absences: Absence[] = [];

  private constructor(private readonly cluster: LocalCluster) {}

  /** By Deployment. */
  replicasIn(namespace: string): ReadonlyMap<string, number> {
    return this.accounts.get(namespace)!.replicas;
  }

  async createNamespace(namespace: string): Promise<void> {
    const { client } = this.cluster;
    const asked = { 'create pods': 0, 'delete pods': 0, 'create replicasets': 0 };
    if (!this.accounts.has(namespace)) this.accounts.set(namespace, { replicas: new Map(), asked, seen: new Set() });
    await through(() => client.create(namespaces, { metadata: { name: namespace, labels: TENANT_LABELS } }), 409);
    const binding = {
      metadata: { namespace, name: controllerManager.deployment },
      roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'workload-controller-writes' },
      subjects: [
        { kind: 'ServiceAccount', namespace: controllerManager.namespace, name: controllerManager.deployment },
      ],
    };
    await through(() => client.create(roleBindings, binding), 409);
  }

  async deleteNamespace(name: string): Promise<void> {
    const { client } = this.cluster;
    await through(() => client.delete(namespaces, { name }), 404, 409);
    this.accounts.get(name)!.replicas.clear();
    await eventually(async () => assert.ok(!(await unlessNotFound(client.get(namespaces, { name }))), `${name} stays`));
  }

  /** Creates or scales a Deployment, and waits until it has its pods. One call at a time for each Deployment. */
  async scale(namespace: string, name: string, replicas: number): Promise<void> {
    const { client } = this.cluster;
    const account = this.accounts.get(namespace)!;
    const before = account.replicas.get(name);
    account.replicas.set(name, replicas);
    if (before === undefined) {
      account.asked['create replicasets']++;
      const absence = this.absences.findLast((one) => one.namespace === namespace && one.name === name);
      if (absence) absence.until = Math.min(absence.until, Date.now());
    }
    account.asked[replicas > (before ?? 0) ? 'create pods' : 'delete pods'] += Math.abs(replicas - (before ?? 0));

    const labels = { app: name };
    const spec = { schedulerName: 'none', containers: [{ name, image: 'never-run' }] };
    const deployment = {
      metadata: { namespace, name },
      spec: { replicas, selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
    };
    // Repeated through an outage of the API server.
    await eventually(() => client.apply(deployments, deployment, 'tenant'));
    await eventually(async () => {
      const { metadata, status } = await client.get(deployments, deployment.metadata);
      const isDone = status?.observedGeneration === metadata.generation && (status?.replicas ?? 0) === replicas;
      assert.ok(isDone, `Deployment ${namespace}/${name} should have ${replicas} pods: ${JSON.stringify(status)}`);
    }, LONGEST_WAIT_MS);
  }

  /** Its pods go first. Even unsharded, a ReplicaSet's controller can replace one that the garbage collector deleted. */
  async deleteDeployment(namespace: string, name: string): Promise<void> {
    const { client } = this.cluster;
    await this.scale(namespace, name, 0);
    this.accounts.get(namespace)!.replicas.delete(name);
    this.absences.push({ namespace, name, from: Date.now(), until: Infinity });
    await through(() => client.delete(deployments, { namespace, name }), 404);
  }

  /** How what the controller wrote, and the pods that exist, differ from what was asked for. Call it at rest. */
  async discrepancies(all: readonly Write[]): Promise<string[]> {
    const excused = replicaSetsOfDeleted(all, this.absences);
    const writes = all.filter((write) => !excused.includes(write));
    const existing = await this.cluster.client.list(pods, { metadataOnly: true });
    return [...this.accounts].flatMap(([namespace, { replicas, asked, seen }]) => {
      // A delete whose caller died can leave a pod terminating, and no pod garbage collector runs here.
      const own = existing.filter(({ metadata }) => metadata.namespace === namespace && !metadata.deletionTimestamp);
      for (const { metadata } of own) seen.add(metadata.uid);
      const wanted = [...replicas.values()].reduce((sum, count) => sum + count, 0);
      // The audit log can lack a write whose server was killed, and the watch a pod that was short-lived.
      const done = (what: string) =>
        writes.filter((write) => write.namespace === namespace && write.code < 300 && what === kindOf(write)).length;
      return [
        ...(own.length === wanted ? [] : [`${namespace} has ${own.length} pods, and not ${wanted}`]),
        ...(seen.size > asked['create pods']
          ? [`${namespace} has had ${seen.size} pods, of ${asked['create pods']}`]
          : []),
        ...Object.entries(asked)
          .filter(([what, count]) => done(what) > count)
          .map(([what, count]) => `${what} in ${namespace}: ${done(what)} times, and ${count} were asked for`),
      ];
    });
  }
}

const kindOf = ({ verb, resource }: Write) => `${verb} ${resource}`;
