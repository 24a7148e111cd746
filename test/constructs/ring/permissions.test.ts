import { ApiResource } from 'cdk8s-plus-28';
import { ShardedController, ShardingKey } from '../../../src';
import { APPS, paas } from '../paas';

/** What an account may do through the bindings of one kind, as `{ resource: 'sorted verbs' }`. */
function grants({ all }: ReturnType<typeof paas>, kind: 'Role' | 'ClusterRole', account: string) {
  const rules = all(`${kind}Binding`)
    .filter(({ subjects }) => subjects.some(({ namespace, name }: any) => `${namespace}/${name}` === account))
    .flatMap(({ roleRef, metadata: { namespace } }) =>
      all(roleRef.kind).filter(({ metadata }) => metadata.name === roleRef.name && metadata.namespace === namespace),
    )
    .flatMap((role) => role.rules);

  const verbs: Record<string, string[]> = {};
  for (const rule of rules) {
    for (const resource of rule.resources) {
      const key = [...rule.apiGroups, resource, ...(rule.resourceNames ?? [])].filter(Boolean).join(' ');
      (verbs[key] ??= []).push(...rule.verbs);
    }
  }
  return Object.fromEntries(Object.entries(verbs).map(([key, list]) => [key, list.sort().join(' ')]));
}

const [SHARDER, SHARD] = ['sharding-system/sharder', 'paas-system/paas'];

test('a shard updates what it reconciles, and creates and deletes only what it controls', () => {
  expect(grants(paas(), 'ClusterRole', SHARD)).toEqual({
    'paas.example.com apps': 'get list patch update watch',
    'paas.example.com apps/status': 'get patch update',
    'paas.example.com apps/finalizers': 'update',
    secrets: 'create delete get list patch update watch',
    'secrets/finalizers': 'update',
    configmaps: 'create delete get list patch update watch',
    events: 'create patch',
    'sharding.timebertt.dev controllerrings paas': 'get',
  });
});

test('a shard gets Leases in its own namespace only', () => {
  expect(grants(paas(), 'Role', SHARD)).toEqual({
    'coordination.k8s.io leases': 'create get update',
    events: 'create patch',
  });
});

describe('the sharder', () => {
  const WEBHOOKS = 'admissionregistration.k8s.io mutatingwebhookconfigurations';
  const LEASES = 'coordination.k8s.io leases';
  const EVERYWHERE = {
    [LEASES]: 'get list watch',
    'sharding.timebertt.dev controllerrings': 'list watch',
    'sharding.timebertt.dev controllerrings/status': 'patch',
    namespaces: 'get list watch',
  };
  const resources = [{ resource: APPS, controls: [ApiResource.DEPLOYMENTS] }];
  const inNamespace = (app: ReturnType<typeof paas>, namespace: string) => {
    const all = (kind?: string) => app.all(kind).filter(({ metadata }) => metadata.namespace === namespace);
    return grants({ ...app, all }, 'Role', SHARDER);
  };

  test("of a label ring labels its resources, and writes its webhook configuration and its members' Leases", () => {
    const app = paas({ ring: { resources } });
    expect(grants(app, 'ClusterRole', SHARDER)).toEqual({
      ...EVERYWHERE,
      'paas.example.com apps': 'list patch watch',
      'apps deployments': 'list patch watch',
      [WEBHOOKS]: 'list watch',
      [`${WEBHOOKS} controllerring-paas`]: 'create get patch update',
      namespaces: 'get list patch watch',
    });
    expect(inNamespace(app, 'paas-system')).toEqual({ [LEASES]: 'create delete update' });
    expect(inNamespace(app, 'default')).toEqual({ events: 'create' });
    expect(inNamespace(app, 'sharding-system')).toEqual({
      [LEASES]: 'create',
      [`${LEASES} sharder`]: 'update',
      secrets: 'create',
      'secrets sharder-webhook-tls': 'list update watch',
    });
  });

  test('of a ring by object writes no Namespace', () => {
    const app = paas({ ring: { resources, key: ShardingKey.OBJECT } });
    expect(grants(app, 'ClusterRole', SHARDER).namespaces).toBe('get list watch');
  });

  test("of a sidecar ring counts main objects, and writes only in the members' namespace", () => {
    const app = paas({ ring: { resources, sidecar: {} } });
    expect(grants(app, 'ClusterRole', SHARDER)).toEqual({ ...EVERYWHERE, 'paas.example.com apps': 'list' });
    expect(inNamespace(app, 'sharding-system')).toEqual({ [LEASES]: 'create', [`${LEASES} sharder`]: 'update' });
    expect(inNamespace(app, 'paas-system')).toEqual({
      [LEASES]: 'create delete update',
      pods: 'delete list watch',
      'pods/eviction': 'create',
      configmaps: 'create',
      'configmaps paas-shard-map': 'get list update watch',
      'apps deployments paas': 'list watch',
    });
  });

  test('with permitAnyRing has what a ring without constructs needs, apart from its resources', () => {
    const app = paas({ sharder: { permitAnyRing: true }, ring: { resources, sidecar: {} } });
    expect(grants(app, 'ClusterRole', SHARDER)).toMatchObject({
      [WEBHOOKS]: 'create get list patch update watch',
      [LEASES]: 'create delete get list update watch',
      namespaces: 'get list patch watch',
    });
    expect(inNamespace(app, 'sharding-system')).toHaveProperty(['secrets sharder-webhook-tls']);
  });
});

test("grants follow a workload into a namespace other than its chart's", () => {
  const moved = paas({ sharder: { namespace: 'infra' }, controller: { namespace: 'web' } });
  for (const kind of ['Role', 'ClusterRole'] as const) {
    expect(grants(moved, kind, 'infra/sharder')).toEqual(grants(paas(), kind, SHARDER));
    expect(grants(moved, kind, 'web/paas')).toEqual(grants(paas(), kind, SHARD));
  }
  const namespaces = moved.all('RoleBinding').map(({ metadata }) => metadata.namespace);
  expect(new Set(namespaces)).toEqual(new Set(['default', 'infra', 'web']));
});

test('members that join later, even twice, are in the ring once and have the same rights', () => {
  const app = paas();
  new ShardedController(app.chart, 'Canary', { ring: app.ring, code: app.code, name: 'canary' });
  for (const name of ['paas', 'legacy', 'legacy', 'batch'])
    app.ring.grantMembership({ namespace: 'paas-system', name });

  expect(app.get('ControllerRing', 'paas').spec.members).toEqual({
    namespace: 'paas-system',
    serviceAccountNames: ['batch', 'canary', 'legacy', 'paas'],
    workloads: ['paas', 'canary'].map((name) => ({ kind: 'Deployment', name })),
  });
  expect(grants(app, 'ClusterRole', 'paas-system/legacy')).toEqual(grants(app, 'ClusterRole', SHARD));
});
