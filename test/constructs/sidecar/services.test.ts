import { JsonPatch } from 'cdk8s';
import { Workload } from '../../../src';
import { SIDECAR_RING } from '../../../src/api/shares/leases';
import { matchesSelector } from '../../../src/api/selector';
import { LABELS, type Parts, configOf, object, sharded } from './fixtures';

const service = (spec: object = {}, name = 'api') =>
  object('v1', 'Service', { spec: { selector: LABELS, ports: [{ name: 'https', port: 443 }], ...spec } }, name);
const ref = { namespace: 'vendor', name: 'api' };
const hook = { clientConfig: { service: ref } };
const ADMISSION = 'admissionregistration.k8s.io/v1';
const WEBHOOK = object(ADMISSION, 'ValidatingWebhookConfiguration', { webhooks: [hook] });

const withWebhook = ({ others = [], ...parts }: Parts = {}) =>
  sharded({
    sidecar: { electsLeader: true },
    member: { replicas: 3 },
    ...parts,
    others: [service(), WEBHOOK, ...others],
  });
const selected = ({ all }: ReturnType<typeof sharded>, selector: object) =>
  all('Deployment')
    .filter(({ spec }) => matchesSelector(selector, spec.template.metadata.labels))
    .map(({ metadata }) => metadata.name);

describe('a Service that the API server calls', () => {
  test.each([
    ['a validating webhook', [WEBHOOK], {}],
    ['a mutating webhook', [object(ADMISSION, 'MutatingWebhookConfiguration', { webhooks: [hook] })], {}],
    [
      'a conversion',
      [object('apiextensions.k8s.io/v1', 'CustomResourceDefinition', { spec: { conversion: { webhook: hook } } })],
      {},
    ],
    ['an APIService', [object('apiregistration.k8s.io/v1', 'APIService', { spec: { service: ref } })], {}],
    ['a webhook that the controller registers', [], { webhookServices: ['api'] }],
  ])('for %s selects only a copy of the member, which the member does not select', (_, callers, sidecar) => {
    const app = sharded({ sidecar: { electsLeader: true, ...sidecar }, others: [service(), ...callers] });
    expect(selected(app, { matchLabels: app.all('Service')[0].spec.selector })).toEqual(['operator-standby']);
    expect(selected(app, app.workload().spec.selector)).toEqual(['operator']);
  });

  test("the copy has the manifest's replicas and later patches, and a sidecar that is no shard", () => {
    const app = withWebhook({ spec: { replicas: 2 } });
    Workload.find(app.include, 'operator').apiObject.addJsonPatch(
      JsonPatch.replace('/spec/template/spec/containers/0/image', 'patched'),
    );
    const { replicas, template } = app.workload('operator-standby').spec;
    expect([replicas, template.spec.containers[0].image]).toEqual([2, 'patched']);
    expect(configOf(template)).toMatchObject({ standsBy: true });
    expect(template.metadata.annotations).not.toHaveProperty([SIDECAR_RING]);
    expect(app.all('ControllerRing')[0].spec.members.workloads).toHaveLength(1);
  });

  test("the copy may share a node with a shard, and has the member's NetworkPolicy", () => {
    const apart = { topologyKey: 'kubernetes.io/hostname', labelSelector: { matchLabels: LABELS } };
    const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [apart] } };
    const ingress = [{ ports: [{ port: 9443 }] }];
    const policy = object('networking.k8s.io/v1', 'NetworkPolicy', {
      spec: { podSelector: { matchLabels: LABELS }, ingress },
    });
    const app = withWebhook({ pod: { affinity }, others: [policy] });
    expect(JSON.stringify(app.pod('operator-standby').affinity)).not.toContain('hostname');
    expect(app.all('NetworkPolicy').map(({ spec }) => [selected(app, spec.podSelector), spec.ingress])).toEqual(
      expect.arrayContaining(['operator', 'operator-standby'].map((name) => [[name], ingress])),
    );
  });

  test.each<[string, Parts, RegExp]>([
    ['is not declared to elect', { sidecar: {} }, /Service "api".*set sidecar.electsLeader.*sidecar.sharedServices$/],
    ['has claims', { kind: 'StatefulSet', spec: { volumeClaimTemplates: [{}] } }, /volumeClaimTemplates: turn/],
    [
      'selects any value of a label',
      { spec: { selector: { matchExpressions: [{ key: 'app', operator: 'Exists' }] } } },
      /select by matchLabels$/,
    ],
  ])('stops synth if the member %s', (_, parts, message) => expect(() => withWebhook(parts).all()).toThrow(message));

  test.each([[{ observe: true }], [{ sharedServices: ['api'] }]])('is left alone under %j', (sidecar) => {
    const app = withWebhook({ sidecar, member: {} });
    expect([app.all('Service')[0].spec.selector, app.all('Deployment').length]).toEqual([LABELS, 1]);
  });
});

describe('any other Service', () => {
  test('stops synth, unless any shard may answer', () => {
    expect(() => sharded({ others: [service()] }).all()).toThrow(/Service "api" .* by chance: .*sharedServices$/);
    expect(() => sharded({ others: [service()], sidecar: { sharedServices: ['api'] } }).all()).not.toThrow();
  });

  test.each([
    ['is named for metrics', service({}, 'operator-metrics-service')],
    ['has only ports for metrics', service({ ports: [{ name: 'http', port: 80, targetPort: 'http-prom' }] })],
    ['is headless', service({ clusterIP: 'None' })],
    ['selects other pods', service({ selector: { app: 'other' } })],
    ['has no selector', service({ selector: undefined })],
  ])('passes if it %s', (_, other) => expect(() => sharded({ others: [other] }).all()).not.toThrow());
});
