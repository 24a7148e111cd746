import { Standby } from '../../src/sidecar/standby';
import { sidecarContext } from './context';

const resources = [{ group: 'paas.io', resource: 'apps', controlledResources: [{ group: '', resource: 'secrets' }] }];
const standby = new Standby(sidecarContext(undefined!, undefined!, { resources }).settings);

test.each([
  ['', 'secrets', 'system', true],
  ['', 'secrets', 'shop', false],
  ['paas.io', 'apps', 'system', false],
  ['', 'configmaps', 'shop', true],
])('a pod that serves webhooks may write %s %s in %s: %s', (group, resource, namespace, passes) => {
  expect(standby.refusalOf({ verb: 'update', group, resource, namespace }) === undefined).toBe(passes);
});
