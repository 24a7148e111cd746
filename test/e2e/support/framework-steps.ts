/** Takes a controller of test/fixtures/frameworks through a ring's whole life. It gives each Widget one ConfigMap. */
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { ApiObject, type Chart, Duration } from 'cdk8s';
import { ApiResource } from 'cdk8s-plus-28';
import { ControllerRing, Workload } from '../../../src/index';
import { type Resource, configMaps } from '../../../src/kube/resource';
import type { ClusterOptions } from '../../cluster/cluster';
import { ROOT } from '../../support/build-runtime';
import { eventually } from '../../support/eventually';
import { applyFolder } from '../../support/install';
import { createNamespaces, numbered } from '../../support/paas';
import { type StockController, synthesizeStock } from '../../support/sidecar-stack';
import { LEASE_SECONDS } from '../../support/stack';
import { ringLife } from './ring-life';
import { cluster, describeUnless, onClusterWithSidecars } from './suite';

export const BUILT = join(ROOT, 'lib/frameworks');
export const NAME = 'widgets';
const RBAC = 'rbac.authorization.k8s.io';
const TEAMS = numbered('team', 6);
const widgets: Resource = { group: 'example.dev', version: 'v1', resource: 'widgets', kind: 'Widget' };

export interface Framework extends Pick<ClusterOptions, 'servesByName'> {
  readonly title: string;
  /** What scripts/build-frameworks.sh calls it, and what that leaves in lib/frameworks. */
  readonly built: readonly [name: string, path: string];
  readonly command: string[];
  /** With the Lease `widgets-leader`, which the ring is not told. */
  readonly elects: boolean;
  readonly obstacle?: string;
  /** What its log says if it has had to try something again. */
  readonly trouble: RegExp;
}

export const crdOf = (group: string, kind: string, scope: string) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `${kind.toLowerCase()}s.${group}` },
  spec: {
    ...{ group, scope, names: { kind, plural: `${kind.toLowerCase()}s` } },
    versions: [
      {
        name: 'v1',
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
      },
    ],
  },
});

function controllerOf({ elects }: Framework): StockController {
  const add = (chart: Chart, apiVersion: string, kind: string, fields: object = {}) =>
    new ApiObject(chart, kind, { apiVersion, kind, metadata: { name: NAME }, ...fields });
  return {
    ...{ ring: NAME, namespace: NAME, deployment: NAME, resources: [widgets, configMaps] },
    ...(elects && { leaderElectionLease: { namespace: NAME, name: 'widgets-leader' }, learnsLease: true }),
    define(chart, sharded) {
      add(chart, 'v1', 'Namespace');
      add(chart, 'v1', 'ServiceAccount');
      add(chart, `${RBAC}/v1`, 'ClusterRoleBinding', {
        roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'cluster-admin' },
        subjects: [{ kind: 'ServiceAccount', namespace: NAME, name: NAME }],
      });
      const labels = { app: NAME };
      const template = {
        metadata: { labels },
        spec: { serviceAccountName: NAME, containers: [{ name: 'controller', image: NAME }] },
      };
      // As its makers would ship it: without an election, two replicas must never run at once.
      const strategy = { type: elects ? 'RollingUpdate' : 'Recreate' };
      const deployment = add(chart, 'apps/v1', 'Deployment', {
        spec: { replicas: 1, selector: { matchLabels: labels }, strategy, template },
      });
      if (!sharded) return;
      new ControllerRing(chart, 'Ring', {
        sharder: sharded.sharder,
        name: NAME,
        resources: [
          {
            resource: { apiGroup: widgets.group, resourceType: widgets.resource },
            controls: [ApiResource.CONFIG_MAPS],
          },
        ],
        settleTime: Duration.seconds(1),
        sidecar: { electsLeader: elects, leaseDuration: Duration.seconds(2 * LEASE_SECONDS) },
      }).addMember(Workload.fromApiObject(deployment), { replicas: sharded.replicas });
    },
  };
}

/** @param more - declares further tests, which run last */
export function frameworkSteps(framework: Framework, more?: (shardAgain: () => Promise<unknown>) => void): void {
  const { title, built, command, servesByName, trouble } = framework;
  const controller = controllerOf(framework);
  const asked: string[] = [];

  async function work(): Promise<void> {
    const name = `widget-${asked.length}`;
    for (const namespace of TEAMS) {
      const widget = {
        apiVersion: 'example.dev/v1',
        kind: widgets.kind,
        metadata: { namespace, name },
        spec: { text: 'café ☕' },
      };
      asked.push((await cluster.client.create(widgets, widget)).metadata.uid);
    }
    await eventually(async () => expect(await owners()).toEqual(expect.arrayContaining(asked)));
    expect(await owners()).toEqual(asked.toSorted());
  }

  async function owners(): Promise<string[]> {
    const children = await cluster.client.list(configMaps, { labelSelector: 'example.dev/owner' });
    return children.map(({ metadata }) => metadata.ownerReferences![0].uid).sort();
  }

  const steps = () => {
    beforeAll(() =>
      cluster.kubectl(['apply', '-f', '-'], JSON.stringify(crdOf(widgets.group, widgets.kind, 'Namespaced'))),
    );
    ringLife(controller, { units: () => TEAMS, populate: () => createNamespaces(cluster, TEAMS), work, trouble });
    more?.(() => applyFolder(cluster, synthesizeStock(cluster, controller, 2), '--server-side', '--force-conflicts'));
  };

  const [name, path] = built;
  const missing = existsSync(join(BUILT, path)) ? undefined : `run "scripts/build-frameworks.sh ${name}"`;
  const obstacle = missing ?? framework.obstacle;
  const isRequired = process.env.CI === 'true' && ['kopf', 'java'].includes(name);
  describeUnless(isRequired ? undefined : obstacle, title, () => {
    onClusterWithSidecars('in a sidecar ring', steps, { images: { [NAME]: command }, servesByName });
  });
}
