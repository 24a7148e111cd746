import { Lazy, type ResolutionContext } from 'cdk8s';
import * as plus from 'cdk8s-plus-28';
import { Code, WebhookCertificate } from '../../../src';
import { paas } from '../paas';
import { expectRefusal, warningsOf } from '../refusal';

/** Like AWS CDK's, it finds a token only where it is the whole value. */
const resolving = (values: Record<string, unknown>) => ({
  resolvers: [
    {
      resolve(context: ResolutionContext) {
        if (typeof context.value === 'string' && Object.hasOwn(values, context.value))
          context.replaceValue(values[context.value]);
      },
    },
  ],
});
const lazy = (produce: () => unknown) => Lazy.any({ produce });

const propsWith = (valueOf: (value: any) => any) => ({
  sharder: {
    namespace: valueOf('platform'),
    code: Code.fromBuiltInSharder({ nodeImage: valueOf('example.com/node:24') }),
    certificate: WebhookCertificate.fromSecret(valueOf('tls')),
    webhookPort: valueOf(10_250),
    priorityClassName: valueOf('critical'),
  },
  ring: {
    name: valueOf('shop'),
    sidecar: { code: Code.fromImage(valueOf('example.com/sidecar:1')), sharedNamespaces: [valueOf('shared')] },
  },
  controller: {
    name: valueOf('worker'),
    namespace: valueOf('shop-system'),
    code: Code.fromImage(valueOf('example.com/shop:2')),
    replicas: valueOf(4),
    args: [valueOf('--fast')],
    env: { MODE: plus.EnvValue.fromValue(valueOf('fast')) },
    podLabels: { team: valueOf('a') },
    imagePullSecrets: [valueOf('registry')],
  },
});

test.each<[string, (values: Record<string, unknown>, value: unknown) => unknown]>([
  ['a Lazy', (_, value) => lazy(() => value)],
  ['an object that resolves itself', (_, value) => ({ resolve: () => value })],
  ["a resolver's", (values, value) => remember(values, `\${Token[${Object.keys(values).length}]}`, value)],
  ["a resolver's that is a valid name", (values, value) => remember(values, `t${Object.keys(values).length}`, value)],
])('%s gives the manifests that its value does', (_, tokenFor) => {
  const values = {};
  const props = propsWith((value) => tokenFor(values, value));
  expect(paas({ ...props, app: resolving(values) }).app.synthYaml()).toBe(
    paas(propsWith((value) => value)).app.synthYaml(),
  );
});

function remember(values: Record<string, unknown>, token: string, value: unknown) {
  values[token] = value;
  return token;
}

test('an image may be unknown until synth, and is checked then', () => {
  const values: Record<string, string> = {};
  const { container } = paas({ app: resolving(values), controller: { code: Code.fromImage('${IMAGE}') } });
  expect(() => container('paas')).toThrow('paas/Controller: image is "${IMAGE}": use an image reference');
  values['${IMAGE}'] = 'not an image';
  expect(() => container('paas')).toThrow('paas/Controller: image is "not an image": use an image reference');
  values['${IMAGE}'] = 'example.com/late:1';
  expect(container('paas').image).toBe('example.com/late:1');
});

test('a name is checked as resolved', () => {
  const build = () => paas({ app: resolving({ '${NAME}': 'Shop' }), ring: { name: '${NAME}' } });
  expectRefusal(build, 'paas/Ring', 'name is "Shop"', 'lower-case');
});

test('a name that changes after other names were made from it fails the synth', () => {
  let name = 'early';
  const { app } = paas({ ring: { name: lazy(() => name) } });
  name = 'late';
  expect(() => app.synthYaml()).toThrow(
    '[paas/Ring] name was "early" when the construct was created, and resolves to "late"',
  );
});

test("a member's namespace and service account may be tokens", () => {
  const { chart, ring, get } = paas({ app: resolving({ '${NS}': 'paas-system', '${SA}': 'own' }) });
  const serviceAccount = plus.ServiceAccount.fromServiceAccountName(chart, 'Account', '${SA}');
  const metadata = { name: 'own', namespace: '${NS}' };
  ring.addMember(new plus.Deployment(chart, 'Own', { metadata, serviceAccount, containers: [{ image: 'a' }] }));
  expect(warningsOf(() => get('Deployment', 'own'))).toEqual([]);
  expect(get('ControllerRing', 'paas').spec.members).toMatchObject({
    namespace: 'paas-system',
    serviceAccountNames: ['own', 'paas'],
  });
});

test('a whole object or list may be a Lazy', () => {
  const props = {
    securityContext: { runAsUser: 1000 },
    containerSecurityContext: { user: 1001 },
    initContainers: [{ image: 'a' }],
    env: { A: plus.EnvValue.fromValue('a') },
  };
  const lazily = (values: object) =>
    Object.fromEntries(Object.entries(values).map(([key, value]) => [key, lazy(() => value)]));
  for (const given of [props, { ...props, securityContextOverrides: { fsGroup: 1 } }]) {
    expect(paas({ controller: lazily(given) }).pod('paas')).toEqual(paas({ controller: given }).pod('paas'));
  }
  expect(paas({ controller: { env: lazily(props.env) } }).container('paas').env).toContainEqual({
    name: 'A',
    value: 'a',
  });
});
