import { Testing } from 'cdk8s';
import { Sharder, WebhookCertificate } from '../../src';
import { paas } from './paas';

test('the default image names its registry', () => {
  expect(paas({ sharder: { code: undefined } }).container('sharder').image).toMatch(/^[a-z]+\.[a-z]+\/library\/node:/);
});

test('webhookPort moves the pod, its policy and its exemption from a mesh, and leaves the Service', () => {
  const sharder = { webhookPort: 10_250, networkPolicy: {}, podAnnotations: { mine: 'kept' } };
  const { all, get, pod, container } = paas({ sharder });
  expect(container('sharder').ports[0]).toEqual({ name: 'webhook', containerPort: 10_250 });
  expect(JSON.parse(all('ConfigMap')[0].data['config.json']).webhook.listenPort).toBe(10_250);
  expect(get('NetworkPolicy', 'sharder').spec.ingress[0].ports[0].port).toBe(10_250);
  expect(pod('sharder').metadata.annotations).toEqual({
    'traffic.sidecar.istio.io/excludeInboundPorts': '10250',
    mine: 'kept',
  });
  expect(get('Service', 'sharder').spec.ports).toEqual([{ name: 'webhook', port: 9443, targetPort: 'webhook' }]);
});

test.each([
  [{ webhookPort: 443 }, 'webhookPort is 443: use a whole number from 1024'],
  [{ webhookPort: 8081 }, 'health and metrics are served there'],
  [{ flowControl: { shares: 0 } }, 'flowControl.shares is 0'],
  [{ platformAssignsUser: true, securityContext: { runAsUser: 7 } }, 'securityContext sets runAsUser'],
])('%j is refused', (props, message) => {
  expect(() => new Sharder(Testing.chart(), 'Sharder', props)).toThrow(message);
});

test('with platformAssignsUser no pod or sidecar names a user or a group, and all stay restricted', () => {
  const props = { platformAssignsUser: true };
  const { all, pod } = paas({ sharder: props, ring: { sidecar: {} }, controller: props });
  expect(JSON.stringify(all('Deployment'))).not.toMatch(/runAsUser|runAsGroup|fsGroup/);
  const restricted = { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } };
  for (const name of ['sharder', 'paas']) expect(pod(name).spec.securityContext).toMatchObject(restricted);
  expect(pod('paas').spec.initContainers[0].securityContext).toMatchObject(restricted);
});

test("with an issuer of the user's, nothing of the sharder waits for a wave", () => {
  const { all } = paas({ sharder: { certificate: WebhookCertificate.fromCertManager({ issuer: { name: 'ca' } }) } });
  const late = all().filter(({ metadata }) => metadata.annotations?.['argocd.argoproj.io/sync-wave'] === '1');
  expect(late.map(({ kind }) => kind)).toEqual(['ControllerRing']);
});
