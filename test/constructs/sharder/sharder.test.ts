import { Duration, Testing } from 'cdk8s';
import { ControllerRing, LogLevel, Sharder, WebhookCertificate } from '../../../src';
import { sharderConfig } from '../../../src/api/config/sharder';
import { readConfig } from '../../../src/sharder/config';
import { scratchFile } from '../../support/scratch';
import { APPS, paas } from '../paas';

test('rings of another app bind their roles to an imported sharder, and emit nothing of it', () => {
  const chart = Testing.chart();
  const sharders = {
    a: Sharder.fromAttributes(chart, 'Default', { namespace: 'infra' }),
    b: Sharder.fromAttributes(chart, 'Named', { namespace: 'infra', serviceAccountName: 'other' }),
  };
  for (const [name, sharder] of Object.entries({ ...sharders, c: sharders.a })) {
    new ControllerRing(chart, name, { sharder, name, resources: [{ resource: APPS }] });
  }
  const objects = Testing.synth(chart);
  expect(new Set(objects.map(({ kind }) => kind))).toEqual(
    new Set(['ClusterRole', 'ClusterRoleBinding', 'RoleBinding', 'ControllerRing']),
  );
  const subjects = objects.flatMap(({ subjects = [] }) => subjects).map((to) => `${to.namespace}/${to.name}`);
  expect(subjects).toEqual(['infra/sharder', 'infra/other', 'infra/sharder'].flatMap((to) => [to, to]));
});

describe('a certificate', () => {
  function using(certificate: WebhookCertificate) {
    const app = paas({ sharder: { certificate, namespace: 'infra' } });
    const config = sharderConfig.parse(JSON.parse(app.all('ConfigMap')[0].data['config.json'])).certificate;
    return { ...app, config, rules: app.get('Role', 'sharding:sharder:certificate').rules };
  }
  const readOnly = (name: string) => [
    { apiGroups: [''], resources: ['secrets'], resourceNames: [name], verbs: ['list', 'watch'] },
  ];

  test('in your own Secret is only read', () => {
    const { config, rules, all } = using(WebhookCertificate.fromSecret('mine'));
    expect(config).toMatchObject({ secretName: 'mine', external: true });
    expect(config.injectCaFrom).toBeUndefined();
    expect(rules).toEqual(readOnly('mine'));
    expect(all('Certificate')).toEqual([]);
  });

  test('from cert-manager is signed by a CA that outlives it and keeps its key', () => {
    const { config, rules, get, all } = using(WebhookCertificate.fromCertManager());
    const issuerOf = ({ issuerRef }: any) => get(issuerRef.kind, issuerRef.name).spec;
    const leaf = get('Certificate', config.injectCaFrom!).spec;
    const ca = all('Certificate').find(({ spec }) => spec.secretName === issuerOf(leaf).ca.secretName).spec;

    expect(config.external).toBe(true);
    expect(rules).toEqual(readOnly(config.secretName));
    expect(leaf).toMatchObject({
      secretName: config.secretName,
      dnsNames: ['sharder.infra.svc'],
      duration: '2160h0m0s',
    });
    expect(ca).toMatchObject({ isCA: true, duration: '87600h0m0s', privateKey: { rotationPolicy: 'Never' } });
    expect(issuerOf(ca)).toEqual({ selfSigned: {} });
  });

  test('from an existing issuer needs no CA', () => {
    const issuer = { name: 'vault', kind: 'ClusterIssuer' };
    const { all } = using(WebhookCertificate.fromCertManager({ issuer, validity: Duration.minutes(90) }));
    expect([...all('Issuer'), ...all('Certificate')]).toMatchObject([
      { metadata: { namespace: 'infra' }, spec: { issuerRef: issuer, duration: '1h30m0s' } },
    ]);
  });
});

test('a NetworkPolicy opens two ports, each to its own peers', () => {
  const metricsFrom = [{ namespaceSelector: { matchLabels: { role: 'monitoring' } } }];
  const { get, pod } = paas({ sharder: { networkPolicy: { metricsFrom } } });
  expect(get('NetworkPolicy', 'sharder').spec).toEqual({
    podSelector: { matchLabels: pod('sharder').metadata.labels },
    policyTypes: ['Ingress'],
    ingress: [
      { ports: [{ protocol: 'TCP', port: 9443 }] },
      { ports: [{ protocol: 'TCP', port: 8081 }], from: metricsFrom },
    ],
  });
});

describe('the admission policy', () => {
  const policyOf = (sharder: object) =>
    paas({ sharder: { confineToLabels: true, namespace: 'infra', ...sharder } })
      .all()
      .filter(({ apiVersion }) => apiVersion === 'admissionregistration.k8s.io/v1');
  const theSharder = {
    name: 'the-sharder',
    expression: 'request.userInfo.username == "system:serviceaccount:infra:sharder"',
  };
  const notAMap = {
    name: 'not-a-shard-map',
    expression: expect.stringMatching(/^!\(.*== "configmaps" && request.name.endsWith\("-shard-map"\)\)$/),
  };

  test("is bound, and covers the sharder's updates of everything except the objects that it owns", () => {
    const [policy, binding] = policyOf({});
    const { resourceRules, excludeResourceRules } = policy.spec.matchConstraints;
    expect(binding.spec).toEqual({ policyName: policy.metadata.name, validationActions: ['Deny'] });
    expect([policy.metadata.namespace, binding.metadata.namespace]).toEqual([undefined, undefined]);
    expect(resourceRules).toMatchObject([{ operations: ['UPDATE'], apiGroups: ['*'], resources: ['*'], scope: '*' }]);
    expect(excludeResourceRules).toMatchObject([
      { resources: ['leases'] },
      { resources: ['mutatingwebhookconfigurations'] },
    ]);
    expect(policy.spec.matchConditions).toMatchObject([
      theSharder,
      notAMap,
      { expression: expect.stringMatching(/^!\(.*== "infra" && request.name == "sharder-webhook-tls"\)$/) },
    ]);
  });

  test('makes no exception for a Secret that the user provides', () => {
    const [policy] = policyOf({ certificate: WebhookCertificate.fromSecret('mine') });
    expect(policy.spec.matchConditions).toEqual([theSharder, notAMap]);
  });
});

test("the runtime reads the sharder's props back from its config", () => {
  const sharder = {
    namespace: 'infra',
    logLevel: LogLevel.WARN,
    leaseDuration: Duration.seconds(30),
    sweepInterval: Duration.minutes(1),
    maxConcurrentWrites: 8,
    certificate: WebhookCertificate.builtIn({ validity: Duration.days(1) }),
    shutdownDelay: Duration.seconds(0),
  };
  const [{ data }] = paas({ sharder }).all('ConfigMap');
  expect(readConfig(scratchFile('config.json', data['config.json']))).toMatchObject({
    namespace: 'infra',
    logLevel: 'warn',
    leaseDurationSeconds: 30,
    sweepSeconds: 60,
    maxConcurrentWrites: 8,
    certificate: { validitySeconds: 86_400 },
    shutdownDelaySeconds: 0,
  });
});
