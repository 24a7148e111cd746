import { drainLabel, shardLabel } from '../../../src/api/labels';
import { admitNamespace, admitUpdate } from '../../../src/sharder/namespaces/admission';
import { namespaceWebhooks } from '../../../src/sharder/namespaces/webhooks';
import { evaluateCel } from '../../support/cel';

const SHARDER = 'system:serviceaccount:sharding:sharder';
const namespaceSelector = { matchLabels: { env: 'prod' } };
const resources = [
  { group: 'paas.example.com', resource: 'apps' },
  { group: '', resource: 'secrets' },
];
const ring = {
  name: 'paas',
  resources,
  namespaceSelector,
  members: undefined,
} as any;
const endpoint = { namespace: 'sharding', serviceName: 'sharder', port: 9443, caBundle: 'PEM', username: SHARDER };
const webhooks = namespaceWebhooks(ring, endpoint);

test("all webhooks fail open, keep to the ring's namespaces and call the ring's own path", () => {
  const common = {
    failurePolicy: 'Ignore',
    timeoutSeconds: 5,
    sideEffects: 'None',
    namespaceSelector,
    clientConfig: {
      caBundle: btoa('PEM'),
      service: {
        namespace: 'sharding',
        name: 'sharder',
        port: 9443,
        path: expect.stringMatching(/^\/webhooks\/sharder\/controllerring\/paas(\/|$)/),
      },
    },
  };
  expect(webhooks).toMatchObject([common, common, common]);
});

test("two are for the ring's resources in every version, and one is for Namespaces", () => {
  const rule = (group: string, resource: string, scope: string, ...operations: string[]) => ({
    operations,
    apiGroups: [group],
    apiVersions: ['*'],
    resources: [resource],
    scope,
  });
  expect(webhooks.map(({ rules }) => rules)).toEqual([
    [rule('paas.example.com', 'apps', 'Namespaced', 'CREATE'), rule('', 'secrets', 'Namespaced', 'CREATE')],
    [rule('paas.example.com', 'apps', 'Namespaced', 'UPDATE'), rule('', 'secrets', 'Namespaced', 'UPDATE')],
    [rule('', 'namespaces', 'Cluster', 'CREATE', 'UPDATE')],
  ]);
});

test('a new object costs the API server no CEL', () => {
  expect(webhooks[0]).not.toHaveProperty('matchConditions');
});

describe('the match conditions', () => {
  /** Whether a webhook is called for an object, and whether one is for a Namespace. */
  function called(operation: string, oldLabels?: object, labels?: object, username = 'alice', hooks = webhooks) {
    const variables = {
      request: { operation, userInfo: { username } },
      object: { metadata: { labels } },
      oldObject: operation === 'CREATE' ? null : { metadata: { labels: oldLabels } },
    };
    return ['Namespaced', 'Cluster'].map((scope) =>
      hooks
        .filter(({ rules }) => rules!.some((rule) => rule.scope === scope && rule.operations!.includes(operation)))
        .some(({ matchConditions = [] }) =>
          matchConditions.every(({ expression }) => evaluateCel(expression, variables)),
        ),
    );
  }

  const on = (shard: string) => ({ [shardLabel('paas')]: shard });
  const drain = { [drainLabel('paas')]: '' };

  test('let every new object through, but a new Namespace only if it brings a label', () => {
    expect(called('CREATE')).toEqual([true, false]);
    expect(called('CREATE', undefined, on('a'))).toEqual([true, true]);
    expect(called('CREATE', undefined, drain)).toEqual([true, true]);
  });

  test.each([
    ['adds the shard', undefined, on('a'), true],
    ['changes the shard', on('a'), on('b'), true],
    ['removes all labels', on('a'), undefined, true],
    ['adds an empty drain label', on('a'), { ...on('a'), ...drain }, true],
    ["changes another ring's label", on('a'), { ...on('a'), [shardLabel('other')]: 'b' }, false],
    ['has no labels before or after', undefined, undefined, false],
  ])('decide on an update that %s', (_, oldLabels, labels, expected) => {
    expect(called('UPDATE', oldLabels, labels)).toEqual([expected, expected]);
  });

  test.each([
    ['anybody', undefined, [true, true]],
    ['anybody in its namespace', { namespace: 'paas-system' }, [true, true]],
    ['its members', { namespace: 'paas-system', serviceAccountNames: ['other', 'paas'] }, [true, false]],
    ['nobody', { namespace: 'paas-system', serviceAccountNames: [] }, [false, false]],
  ])(
    'of a ring that lets %s acknowledge skip only updates that admission would let pass',
    (_, members, acksSkipped) => {
      const hooks = namespaceWebhooks({ ...ring, members }, endpoint);
      const users = ['system:serviceaccount:paas-system:paas', 'alice'];
      const states = [undefined, on('a'), on(''), drain, { ...on('a'), ...drain }];
      for (const username of users) {
        for (const [oldLabels, labels] of states.flatMap((before) => states.map((after) => [before, after]))) {
          called('UPDATE', oldLabels, labels, username, hooks).forEach((isCalled, index) => {
            const ofObject = admitUpdate({ name: 'paas', members, removedPools: [] }, { username, labels, oldLabels });
            const ofNamespace = admitNamespace('paas', { labels }, { labels: oldLabels });
            if (!isCalled) expect([ofObject, ofNamespace][index]).toEqual({});
          });
        }
      }
      expect(users.map((user) => !called('UPDATE', { ...on('a'), ...drain }, {}, user, hooks)[0])).toEqual(acksSkipped);
    },
  );

  test("never let the sharder's own updates through", () => {
    expect(called('UPDATE', on('a'), on('b'), SHARDER)).toEqual([false, false]);
  });
});
