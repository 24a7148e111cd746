/** test/fixtures/plain-controller.cjs as its makers would ship it, with work for it to do. */
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { ApiObject, type Chart, Duration } from 'cdk8s';
import * as ownConstructs from '../../src/index';
import type { ControllerRingProps, MemberOptions } from '../../src/index';
import { configMaps } from '../../src/kube/resource';
import type { LocalCluster } from '../cluster/cluster';
import { eventually } from './eventually';
import type { StockController } from './sidecar-stack';
import { LEASE_SECONDS } from './stack';

const NAME = 'plain';
const RBAC = 'rbac.authorization.k8s.io';
const LABEL = 'example.dev/plain';

const programOf = (name: string) => [process.execPath, join(__dirname, `../fixtures/${name}-controller.cjs`)];
export const PLAIN_IMAGES = { [NAME]: programOf(NAME), odd: programOf('odd') };

export interface PlainOptions {
  readonly kind?: 'Deployment' | 'StatefulSet';
  readonly ring?: Partial<ControllerRingProps>;
  /** For the habits of `odd-controller.cjs`, which then runs in its place, and may do anything. */
  readonly habits?: Record<string, string>;
  /** More members, by what their names end in. */
  readonly pools?: Record<string, MemberOptions['pool']>;
}

/** The second argument is the package's main entry point, of this checkout or of a release. */
export function plainController(
  { kind = 'Deployment', ring: ringProps, pools = {}, habits }: PlainOptions = {},
  { ControllerRing, Workload } = ownConstructs,
): StockController {
  const add = (chart: Chart, apiVersion: string, kind: string, fields: object, name = NAME) =>
    new ApiObject(chart, `${kind}-${name}`, { apiVersion, kind, metadata: { name }, ...fields });
  const workload = (chart: Chart, name: string) => {
    const labels = { app: name };
    const env = habits && Object.entries(habits).map(([name, value]) => ({ name, value }));
    const containers = [{ name: 'controller', image: habits ? 'odd' : NAME, env }];
    const strategy = habits && { type: 'Recreate' };
    const template = { metadata: { labels }, spec: { serviceAccountName: NAME, containers } };
    return add(
      chart,
      'apps/v1',
      kind,
      { spec: { replicas: 1, selector: { matchLabels: labels }, strategy, template } },
      name,
    );
  };
  return {
    ring: NAME,
    namespace: NAME,
    deployment: NAME,
    kind,
    resources: [configMaps],
    define(chart, sharded) {
      add(chart, 'v1', 'Namespace', {});
      add(chart, 'v1', 'ServiceAccount', {});
      add(chart, `${RBAC}/v1`, 'ClusterRole', {
        rules: [
          habits
            ? { apiGroups: ['*'], resources: ['*'], verbs: ['*'] }
            : { apiGroups: [''], resources: ['configmaps'], verbs: ['list', 'watch', 'patch'] },
        ],
      });
      add(chart, `${RBAC}/v1`, 'ClusterRoleBinding', {
        roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: NAME },
        subjects: [{ kind: 'ServiceAccount', namespace: NAME, name: NAME }],
      });
      const main = workload(chart, NAME);
      if (!sharded) return;
      const ring = new ControllerRing(chart, 'Ring', {
        sharder: sharded.sharder,
        name: NAME,
        resources: [{ resource: { apiGroup: '', resourceType: 'configmaps' } }],
        settleTime: Duration.seconds(1),
        sidecar: { leaseDuration: Duration.seconds(LEASE_SECONDS) },
        ...ringProps,
      });
      ring.addMember(Workload.fromApiObject(main), { replicas: sharded.replicas });
      for (const [suffix, pool] of Object.entries(pools)) {
        ring.addMember(Workload.fromApiObject(workload(chart, `${NAME}-${suffix}`)), { pool });
      }
    },
  };
}

let round = 0;

/** Asks for work in each namespace, and waits until it is done. */
export async function plainWork({ client }: LocalCluster, namespaces: readonly string[]): Promise<void> {
  const data = { round: `${++round}` };
  const refs = namespaces.map((namespace) => ({ namespace, name: 'work' }));
  for (const ref of refs)
    await client.apply(configMaps, { metadata: { ...ref, labels: { [LABEL]: '' } }, data } as any, 'tenant');
  await eventually(async () => {
    for (const ref of refs) {
      const { metadata } = await client.get(configMaps, ref);
      assert.equal(metadata.annotations?.done, data.round, `${ref.namespace} is not served`);
    }
  }, 120_000);
}
