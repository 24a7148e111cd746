import { ringCrdSpec } from '../../../src/api/ring/crd';
import { ringSpec, shardingOf } from '../../../src/api/ring/schema';
import { validate } from '../../../src/api/validation';

const secrets = { group: '', resource: 'secrets' };
const parse = (fields: object) => validate(ringSpec, { resources: [secrets], ...fields }, 'spec');
const selecting = (requirement: object) => ({ namespaceSelector: { matchExpressions: [requirement] } });

test('a ring with every field comes through unchanged', () => {
  const spec = {
    resources: [{ group: 'paas.example.com', resource: 'apps', controlledResources: [secrets] }],
    namespaceSelector: {
      matchLabels: { 'example.com/tier': '' },
      matchExpressions: [{ key: 'env', operator: 'In', values: ['prod'] }],
    },
    members: { namespace: 'paas-system', serviceAccountNames: ['paas-controller'] },
    sharding: {
      key: 'Namespace',
      placement: 'Hash',
      settleSeconds: 0,
      quietSeconds: 1,
      drainTimeoutSeconds: 86_400,
      rejoinSeconds: 30,
    },
  };
  expect(parse(spec)).toEqual(spec);
});

test.each([
  [{ resources: [] }, 'spec.resources is []: list at least one resource'],
  [{ resources: [{ resource: 'secrets' }] }, 'spec.resources[0].group is missing'],
  [{ resources: [{ group: 'apps/v1', resource: 'deployments' }] }, '"apps/v1": use the API group without a version'],
  [{ resources: [{ group: '', resource: 'Secret' }] }, '"Secret": use the lower-case plural'],
  [{ resources: [{ group: '', resource: 'pods/status' }] }, '"pods/status": use the lower-case plural'],
  [{ resources: [{ ...secrets, controlledResources: [{ group: '*', resource: 'pods' }] }] }, '[0].group is "*"'],
  [{ members: {} }, 'spec.members.namespace is missing'],
  [{ members: { namespace: 'a.b' } }, 'spec.members.namespace is "a.b": use lower-case letters'],
  [{ sharding: { key: 'Tenant' } }, 'spec.sharding.key is "Tenant": expected one of "Namespace"|"Object"'],
  [{ sharding: { quietSeconds: 0 } }, 'spec.sharding.quietSeconds is 0: use at least 1 s'],
  [{ sharding: { settleSeconds: 1.5 } }, 'spec.sharding.settleSeconds is 1.5: use whole seconds'],
  [{ sharding: { rejoinSeconds: 86_401 } }, 'spec.sharding.rejoinSeconds is 86401: use at most a day'],
  [{ sharding: { drainTimeoutSeconds: 0 } }, 'spec.sharding.drainTimeoutSeconds is 0: use at least 1 s'],
  [{ sidecar: {}, sharding: { drainTimeoutSeconds: 5 } }, 'drainTimeoutSeconds is 5: a sidecar ring drains nothing'],
  [
    { sidecar: {}, sharding: { key: 'Object' }, namespaceSelector: {} },
    'a sidecar ring by object covers every namespace',
  ],
  [{ sidecar: {}, resources: [{ ...secrets, shared: true }] }, 'only a sidecar ring with spec.sharding.key Object'],
  [{ sharding: { key: 'Object' }, resources: [{ ...secrets, shared: true }] }, 'can have a shared resource'],
  [{ sidecar: { observe: false }, resources: [] }, 'spec.resources is []: list at least one resource'],
  [selecting({ key: 'env', operator: 'In' }), 'In and NotIn need values'],
  [selecting({ key: 'env', operator: 'Exists', values: ['a'] }), 'Exists and DoesNotExist take none'],
  [{ namespaceSelector: { matchLabels: { 'a b': 'c' } } }, 'matchLabels["a b"] has an invalid key: use a label key'],
])('%j is refused', (fields, message) => expect(() => parse(fields)).toThrow(message));

test('a ring without `sharding` is sharded by object, as under the reference', () => {
  expect(shardingOf(parse({})).key).toBe('Object');
});

test('a sidecar ring is sharded by namespace, with or without `sharding`, and may state a drain timeout of 0', () => {
  for (const sharding of [undefined, {}, { drainTimeoutSeconds: 0 }]) {
    expect(shardingOf(parse({ sidecar: {}, sharding }))).toMatchObject({ key: 'Namespace' });
  }
});

test('a ring that only observes needs no resources', () => {
  expect(parse({ sidecar: { observe: true }, resources: [] }).resources).toEqual([]);
});

test('defaults fill in what `sharding` leaves out, but not a zero', () => {
  expect(shardingOf(parse({ sharding: { settleSeconds: 0, quietSeconds: undefined } }))).toEqual({
    key: 'Namespace',
    placement: 'Balanced',
    weightBy: 'Objects',
    settleSeconds: 0,
    quietSeconds: 2,
    drainTimeoutSeconds: 60,
    rejoinSeconds: 0,
  });
});

describe('the CRD', () => {
  const crd: any = ringCrdSpec();
  const [version] = crd.versions;
  const schemasIn = (schema: any): any[] => [
    schema,
    ...[...Object.values(schema.properties ?? {}), schema.items, schema.additionalProperties]
      .filter(Boolean)
      .flatMap(schemasIn),
  ];

  test("has the reference's names and columns, and says whether a ring has converged", () => {
    expect(crd).toMatchObject({
      group: 'sharding.timebertt.dev',
      scope: 'Cluster',
      names: { kind: 'ControllerRing', plural: 'controllerrings' },
      versions: [{ name: 'v1alpha1', subresources: { status: {} } }],
    });
    const columns = version.additionalPrinterColumns.map(({ name }: any) => name);
    expect(columns).toEqual(['Ready', 'Available', 'Shards', 'Age', 'Converged', 'Progress']);
  });

  test('is structural: every node has a type, and no keyword that an API server refuses', () => {
    const allowed =
      /^(type|default|description|properties|additionalProperties|items|required|enum|format|pattern|(min|max)(imum|Length|Items)|x-kubernetes-.*)$/;
    const schemas = schemasIn(version.schema.openAPIV3Schema);

    expect(schemas.filter(({ type }) => typeof type !== 'string')).toEqual([]);
    expect(schemas.filter((schema) => schema.properties && 'additionalProperties' in schema)).toEqual([]);
    expect(schemas.flatMap(Object.keys).filter((keyword) => !allowed.test(keyword))).toEqual([]);
  });
});
