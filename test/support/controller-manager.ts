/** The stock kube-controller-manager, as a controller to shard. */
import { join } from 'node:path';
import { ApiObject, Duration, Include, Yaml } from 'cdk8s';
import { ControllerRing, Presets, Workload } from '../../src/index';
import { findBinaries } from '../cluster/binaries';
import type { ClusterOptions } from '../cluster/cluster';
import { deployments, pods, replicaSets } from './resources';
import type { StockController } from './sidecar-stack';

const NAME = 'workload-controller';
const MANIFEST = join(__dirname, '../fixtures/kube-controller-manager.yaml');
const NAMESPACE = 'workload-system';

/** On the namespaces that the ring covers. The control plane runs the Deployments of all others. */
export const TENANT_LABELS = { tenant: 'true' };
export const SHARD_LEASE_SECONDS = 7;

/** @param leaseSeconds - of the shards' Leases */
export const controllerManagerWith = (leaseSeconds: number) =>
  ({
    ring: NAME,
    namespace: NAMESPACE,
    deployment: NAME,
    leaderElectionLease: { namespace: NAMESPACE, name: NAME },
    resources: [deployments, replicaSets, pods],
    define(chart, sharded) {
      const manifest = new Include(chart, 'Manifest', { url: MANIFEST });
      if (!sharded) return undefined;
      const ring = new ControllerRing(chart, 'Ring', {
        sharder: sharded.sharder,
        name: NAME,
        namespaceSelector: { matchLabels: TENANT_LABELS },
        settleTime: Duration.seconds(4),
        ...sharded.ring,
        ...Presets.kubeControllerManager({
          leaderElectionNamespace: NAMESPACE,
          leaderElectionName: NAME,
          leaseDuration: Duration.seconds(leaseSeconds),
        }),
      });
      const deployment = manifest.apiObjects.find(({ kind }) => kind === 'Deployment')!;
      ring.addMember(Workload.fromApiObject(deployment), { replicas: sharded.replicas });
      return ring;
    },
  }) satisfies StockController;

export const controllerManager = controllerManagerWith(SHARD_LEASE_SECONDS);

/** With a second member, which is a `percent` pool. */
export const withCanary = (percent: number): StockController => ({
  ...controllerManager,
  define(chart, sharded) {
    const ring = controllerManager.define(chart, sharded)!;
    const { spec, ...manifest } = Yaml.load(MANIFEST).find(({ kind }) => kind === 'Deployment');
    const [name, labels] = [`${NAME}-canary`, { app: `${NAME}-canary` }];
    Object.assign(spec, { selector: { matchLabels: labels }, template: { ...spec.template, metadata: { labels } } });
    const canary = new ApiObject(chart, 'Canary', { ...manifest, metadata: { namespace: NAMESPACE, name }, spec });
    ring.addMember(Workload.fromApiObject(canary), { pool: { percent } });
  },
});

/** For a cluster in which it alone runs the Deployments of these namespaces. */
export const clusterOptionsFor = (tenants: string[]): ClusterOptions => ({
  inCluster: true,
  audit: true,
  unmanagedNamespaces: tenants,
  images: {
    // A getter, as a test that is skipped has no binaries.
    get 'registry.k8s.io/kube-controller-manager'() {
      return [findBinaries()['kube-controller-manager']];
    },
  },
});
