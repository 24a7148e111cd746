import { Presets } from '../../../src/index';
import { eventually } from '../../support/eventually';
import { createNamespaces, numbered } from '../../support/paas';
import { pods, replicaSets } from '../../support/resources';
import { ringLife } from '../support/ring-life';
import { cluster } from '../support/suite';
import {
  type Operator,
  containerOf,
  controllerOf,
  crdsAreEstablished,
  onOperators,
  resourceOf,
  setPodState,
  withoutProbes,
} from './operator';

const NAME = 'argo-rollouts';
const TEAMS = numbered('team', 6);
const HASH = 'rollouts-pod-template-hash';
const rollouts = resourceOf('argoproj.io/v1alpha1', 'Rollout');
const services = resourceOf('/v1', 'Service');

const operator: Operator = {
  name: NAME,
  namespace: NAME,
  deployment: NAME,
  edit(manifest) {
    if (manifest.kind !== 'Deployment') return;
    manifest.spec.replicas = 1;
    withoutProbes(containerOf(manifest));
    containerOf(manifest).args.push('--healthzPort=0', '--metricsPort=0');
  },
};

const labels = { app: 'web' };
let release = 0;

async function populate(): Promise<void> {
  await crdsAreEstablished();
  await createNamespaces(cluster, TEAMS);
  const spec = { clusterIP: 'None', selector: labels };
  for (const namespace of TEAMS) await cluster.client.create(services, { metadata: { namespace, name: 'web' }, spec });
}

/** A blue-green release in each namespace. The controller strips the selector of a Service whose Rollout it cannot see. */
async function work(): Promise<void> {
  const containers = [{ name: 'web', image: `never-run:${++release}` }];
  const spec = {
    replicas: 1,
    revisionHistoryLimit: 100,
    selector: { matchLabels: labels },
    template: { metadata: { labels }, spec: { schedulerName: 'none', containers } },
    strategy: { blueGreen: { activeService: 'web', scaleDownDelaySeconds: 1 } },
  };
  for (const namespace of TEAMS)
    await cluster.client.apply(rollouts, { metadata: { namespace, name: 'web' }, spec } as any, 'user');
  await eventually(async () => {
    const pending = await cluster.client.list(pods, { labelSelector: HASH, fieldSelector: 'status.phase=Pending' });
    for (const pod of pending) await setPodState(pod, 'Running');
    for (const { metadata, status } of await cluster.client.list(rollouts)) {
      expect(status).toMatchObject({
        phase: 'Healthy',
        observedGeneration: `${metadata.generation}`,
        stableRS: status?.currentPodHash,
      });
      expect((await cluster.client.get(services, metadata)).spec.selector[HASH]).toBe(status.stableRS);
    }
  }, 180_000);
  expect(await cluster.client.list(replicaSets, { labelSelector: HASH })).toHaveLength(release * TEAMS.length);
}

onOperators('Argo Rollouts', [operator], () => {
  const leaderElectionLease = { namespace: NAME, name: 'argo-rollouts-controller-lock' };
  const audit = { leaderElectionLease, resources: [rollouts, replicaSets, services] };
  ringLife(
    controllerOf(operator, () => Presets.argoRollouts(), audit),
    { units: () => TEAMS, populate, work },
  );
});
