import { runInNewContext } from 'node:vm';
import fc from 'fast-check';
import { resourceId } from '../../../src/api/ring/schema';
import type { Observed } from '../../../src/api/reports/sidecar';
import { type Evidence, type ServedUse, recordingOf } from '../../../src/cli/suggest/evidence';
import { suggestionFrom } from '../../../src/cli/suggest/suggestion';
import { asTypeScript } from '../../../src/cli/suggest/typescript';

/** `use('ReplicaSet.apps', 'create', ...)`: namespaced, and watched everywhere, unless it says otherwise. */
function use(name: string, verbs: string, more: Partial<ServedUse> = {}): ServedUse {
  const [kind, ...group] = name.split('.');
  return {
    group: group.join('.'),
    resource: `${kind.toLowerCase().replace(/y$/, 'ie')}s`,
    kind,
    namespaced: true,
    watchedEverywhere: true,
    watchedIn: [],
    writeVerbs: verbs.split(' ').filter(Boolean),
    writtenIn: verbs && more.namespaced !== false ? ['shop'] : [],
    objects: [object('shop')],
    ...more,
  };
}

function object(namespace: string, ...owners: string[]) {
  return {
    namespace,
    owners: owners.map((name) => ({ kind: name.split('.')[0], group: name.split('.').slice(1).join('.') })),
  };
}

const ownedBy = (owner: string) => ({ objects: [object('shop'), object('shop', owner)] });

function suggest(uses: ServedUse[], more: Partial<Evidence> = {}) {
  const suggestion = suggestionFrom({
    uses,
    leases: [{ namespace: 'kube-system', name: 'leader' }],
    ownNamespace: 'system',
    sampledNamespaces: ['system', 'shop', 'target'],
    ...{ truncated: false, invalid: [], unserved: [], webhooks: [], unread: [] },
    ...more,
  });
  const ring = suggestion.resources.map((main) =>
    [main, ...(main.controlledResources ?? [])].map(resourceId).join(' > '),
  );
  return { ...suggestion, ring, reasons: suggestion.warnings.map(({ reason }) => reason) };
}

const WORKLOADS = [
  use('Pod', 'create delete', ownedBy('ReplicaSet.apps')),
  use('ReplicaSet.apps', 'create update', ownedBy('Deployment.apps')),
  use('Deployment.apps', 'update'),
];

test('a chain of three is listed owners first, without a warning', () => {
  const suggestion = suggest(WORKLOADS);
  expect(suggestion.warnings).toEqual([]);
  expect(asTypeScript(suggestion).join('\n')).toMatchSnapshot();
});

test('a controller like cert-manager gets its shared namespace, its cluster-scoped writes, and warnings', () => {
  const suggestion = suggest(
    [
      use('Certificate.cert-manager.io', 'update'),
      use('CertificateRequest.cert-manager.io', 'create update', ownedBy('Certificate.cert-manager.io')),
      use('ClusterIssuer.cert-manager.io', 'update', { namespaced: false, objects: undefined }),
      use('Issuer.cert-manager.io', 'update'),
      use('Secret', 'create patch', { objects: [object('system'), object('shop', 'Certificate.cert-manager.io')] }),
      use('Service', ''),
    ],
    { webhooks: ['ValidatingWebhookConfiguration certs', 'the conversion of issuers.cert-manager.io'] },
  );
  expect(
    [...asTypeScript(suggestion), ...suggestion.warnings.map(({ message }) => message)].join('\n'),
  ).toMatchSnapshot();
});

test('what is only looked up, or only written, stays out, and a write where no main object is counts as cross-namespace', () => {
  const { ring, sidecar, warnings } = suggest([
    use('Kustomization.flux.io', 'patch'),
    use('GitRepository.flux.io', ''),
    use('ConfigMap', 'patch', { watchedEverywhere: false, objects: undefined, writtenIn: ['shop', 'target'] }),
  ]);
  expect(ring).toEqual(['kustomizations.flux.io']);
  expect(sidecar.crossNamespaceWrites).toBe(true);
  expect(warnings).toEqual([
    { reason: 'CrossNamespaceWrites', message: expect.stringContaining(': configmaps in target. ') },
  ]);
});

test.each([
  ['the namespace was not sampled', { writtenIn: ['unsampled'] }, {}],
  ['the main objects could not be listed', { writtenIn: ['target'] }, { objects: undefined }],
  ['the main object was there, and has been deleted', { writtenIn: ['target'] }, { writtenIn: ['target'] }],
])('there is no evidence of a cross-namespace write if %s', (_, child, main) => {
  const uses = [use('App.paas.io', 'update', main), use('Secret', 'create', { ...ownedBy('App.paas.io'), ...child })];
  expect(suggest(uses).sidecar.crossNamespaceWrites).toBeUndefined();
});

test('an owner that is never written is a main resource only if the controller creates its children', () => {
  const withPods = (verbs: string) => suggest([use('Job.batch', ''), use('Pod', verbs, ownedBy('Job.batch'))]).ring;
  expect(withPods('create')).toEqual(['jobs.batch > pods']);
  expect(withPods('delete')).toEqual(['pods']);
});

test('a resource that is created without owners is a main one, with a warning', () => {
  const { ring, warnings } = suggest([use('App.paas.io', 'update'), use('Secret', 'create', ownedBy('Other.else.io'))]);
  expect(ring).toEqual(['apps.paas.io', 'secrets']);
  expect(warnings).toEqual([{ reason: 'NoOwner', message: expect.stringContaining('creates secrets, but') }]);
});

test('resources that own themselves or each other are listed once', () => {
  const { ring } = suggest([
    use('A.x.io', 'create', { objects: [object('shop', 'A.x.io', 'B.y.io')] }),
    use('B.y.io', 'create', ownedBy('A.x.io')),
  ]);
  expect(ring).toEqual(['as.x.io > bs.y.io', 'bs.y.io > as.x.io']);
});

test('the namespaces that hold children of a cluster-scoped resource are shared', () => {
  const { sidecar } = suggest([
    use('Tenant.paas.io', '', { namespaced: false, objects: undefined }),
    use('App.paas.io', 'update'),
    use('Secret', 'create', { objects: [object('shop', 'App.paas.io'), object('vault', 'Tenant.paas.io')] }),
  ]);
  expect(sidecar.sharedNamespaces).toEqual(['vault']);
});

const confined = { watchedEverywhere: false, watchedIn: ['shop'], objects: undefined };
test("the ring's own electsLeader is kept only where leaderElectionLease does not imply it", () => {
  const printed = (more: Partial<Evidence>) =>
    asTypeScript(suggest(WORKLOADS, more)).filter((line) => /elects/.test(line));
  expect([{}, { electsLeader: true }, { leases: [] }].flatMap(printed)).toEqual([]);
  expect(printed({ electsLeader: false })).toEqual(['  electsLeader: false,']);
  expect(printed({ electsLeader: true, leases: [] })).toEqual(['  electsLeader: true,']);
});

const twoLeases = ['first', 'second'].map((name) => ({ namespace: 'system', name }));

test.each<[string, ServedUse[], Partial<Evidence>]>([
  ['NoLeaderElection', WORKLOADS, { leases: [] }],
  ['SeveralLeases', WORKLOADS, { leases: twoLeases }],
  ['Truncated', WORKLOADS, { truncated: true }],
  ['UnknownNames', WORKLOADS, { unserved: ['gones.paas.io'] }],
  ['Unread', WORKLOADS, { unread: ['secrets: 403'] }],
  ['SingleNamespaces', [use('App.paas.io', 'update', confined)], {}],
  ['NothingToShard', [use('App.paas.io', '')], {}],
])('it warns of %s', (reason, uses, more) => {
  const { warnings } = suggest(uses, more);
  expect(warnings.map((warning) => warning.reason)).toEqual([reason]);
  expect(warnings[0].message).toMatchSnapshot();
});

test("a watch of the controller's own settings, in one namespace, is no reason to warn", () => {
  expect(suggest([...WORKLOADS, use('ConfigMap', '', confined)]).reasons).toEqual([]);
});

describe('records', () => {
  const access = (resource: string, more = {}) => ({
    group: '',
    resource,
    clusterWide: false,
    namespaces: [],
    verbs: [],
    ...more,
  });
  const record = (more: Partial<Observed>): Observed => ({
    reads: [],
    writes: [],
    leases: [],
    truncated: false,
    ...more,
  });
  const lease = { namespace: 'system', name: 'leader' };

  test('of several pods are joined', () => {
    const recording = recordingOf([
      record({ reads: [access('pods', { clusterWide: true })], leases: [lease] }),
      record({ writes: [access('pods', { verbs: ['create'], namespaces: ['a'] })], leases: [lease], truncated: true }),
      record({ writes: [access('pods', { verbs: ['delete'], namespaces: ['a', 'b'] })] }),
    ]);
    const pods = { watchedEverywhere: true, watchedIn: [], writeVerbs: ['create', 'delete'], writtenIn: ['a', 'b'] };
    expect(recording).toEqual({
      uses: [{ group: '', resource: 'pods', ...pods }],
      leases: [lease],
      truncated: true,
      invalid: [],
    });
  });

  test('lose the names that Kubernetes does not allow', () => {
    const { uses, leases, invalid } = recordingOf([
      record({
        reads: [access('pods', { group: '..' }), access("a'b"), access('pods', { namespaces: ['\u001b[2J'] })],
        leases: [{ ...lease, name: 'a\nb' }],
      }),
    ]);
    expect({ uses, leases }).toEqual({
      uses: [expect.objectContaining({ resource: 'pods', watchedIn: [] })],
      leases: [],
    });
    expect(invalid).toEqual(['"pods..."', `"a'b"`, '"\\u001b[2J"', '"a\\nb"']);
  });
});

test('any text stays text in the printed code', () => {
  const text = fc.oneof(fc.string(), fc.string({ unit: 'binary' }));
  const property = fc.property(text, text, (a, b) => {
    const resource = { group: a, resource: b };
    const sidecar = { leaderElectionLease: { namespace: a, name: b }, sharedNamespaces: [a, b] };
    const code = asTypeScript({ resources: [resource], sidecar, warnings: [] }).join('\n');
    expect(code).toMatch(/^[ -~\n]*$/);
    expect(runInNewContext(`({${code}})`)).toEqual({
      resources: [{ resource: { apiGroup: a, resourceType: b } }],
      sidecar,
    });
  });
  fc.assert(property, { seed: 1, numRuns: 100 });
});
