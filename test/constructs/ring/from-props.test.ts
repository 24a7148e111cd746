import { Duration } from 'cdk8s';
import { ApiResource } from 'cdk8s-plus-28';
import { ringSpec } from '../../../src/api/ring/schema';
import { paas } from '../paas';

test("the runtime reads the ring's props back from its spec", () => {
  const namespaceSelector = {
    matchLabels: { a: 'b' },
    matchExpressions: [{ key: 'c', operator: 'In', values: ['d'] }],
  };
  const ring = {
    namespaceSelector,
    resources: [{ resource: ApiResource.DEPLOYMENTS }],
    settleTime: Duration.seconds(0),
    quietPeriod: Duration.millis(3000),
    drainTimeout: Duration.minutes(2),
    rejoinTime: Duration.seconds(20),
  };
  expect(ringSpec.parse(paas({ ring }).get('ControllerRing', 'paas').spec)).toMatchObject({
    namespaceSelector,
    resources: [{ group: 'apps', resource: 'deployments' }],
    sharding: { key: 'Namespace', settleSeconds: 0, quietSeconds: 3, drainTimeoutSeconds: 120, rejoinSeconds: 20 },
  });
});
