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
    declared: { electsLeader: true },
    ownNamespace: 'system',
    sampledNamespaces: ['system', 'shop', 'target', 'remote'],
    ...{ truncated: false, invalid: [], unserved: [], webhooks: [], unread: [] },
    ...more,
  });
  const ring = (suggestion.resources ?? []).map((main) =>
    [main, ...(main.controlledResources ?? [])].map(resourceId).join(' > '),
  );
  return {
    ...suggestion,
    sidecar: suggestion.sidecar ?? {},
    ring,
    reasons: suggestion.warnings.map(({ reason }) => reason),
  };
}

const WORKLOADS = [
  use('Pod', 'create delete', ownedBy('ReplicaSet.apps')),
  use('ReplicaSet.apps', 'create update', ownedBy('Deployment.apps')),
  use('Deployment.apps', 'update'),
];

test('a chain of three is listed owners first, without a warning', () => {
  const suggestion = suggest(WORKLOADS);
  expect([suggestion.verdict, suggestion.warnings]).toEqual(['Fits', []]);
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

test('a controller with webhooks has to elect a leader', () => {
  const suggestion = suggest(WORKLOADS, { webhooks: ['ValidatingWebhookConfiguration apps'], leases: [] });
  expect(suggestion.verdict).toBe('FitsWithChanges');
});

const UNWATCHED = { watchedEverywhere: false, objects: undefined };

test('a resource that is only watched is kept, and every shard sees those in the namespace of the controller', () => {
  const { ring, sidecar, reasons } = suggest([
    use('App.paas.io', 'patch'),
    use('Secret', '', { objects: [object('shop'), object('system')] }),
  ]);
  expect([ring, sidecar.sharedNamespaces, reasons]).toEqual([['apps.paas.io > secrets'], ['system'], ['OnlyWatched']]);
});

test('a resource that is only listed gives no events, and stays out', () => {
  const listed = { isOnlyListed: true, watchedIn: ['shop', 'target'] };
  expect(suggest([use('App.paas.io', 'patch'), use('Pod', '', listed)]).ring).toEqual(['apps.paas.io']);
});

test('a controller that watches one resource and writes another is sharded by the first', () => {
  const { ring, verdict } = suggest([use('ConfigMap', ''), use('Deployment.apps', 'patch', UNWATCHED)]);
  expect([ring, verdict]).toEqual([['configmaps'], 'Fits']);
});

test.each([
  [['shop', 'system'], ['system'], undefined],
  [['system', 'target'], ['system', 'target'], undefined],
  [['system', 'target', 'remote'], ['system'], true],
])(
  'writes in %j are shared in %j, and only those in several other namespaces need more',
  (writtenIn, shared, cross) => {
    const { sidecar } = suggest([use('App.paas.io', 'patch'), use('Secret', 'create', { ...UNWATCHED, writtenIn })]);
    expect(sidecar.sharedWrites).toEqual(shared.map((namespace) => ({ group: '', resource: 'secrets', namespace })));
    expect(sidecar.crossNamespaceWrites).toBe(cross);
  },
);

test("kopf's peering needs a change, and is not allowed to the shards", () => {
  const { verdict, sidecar, warnings } = suggest([
    use('App.paas.io', 'patch'),
    use('ClusterKopfPeering.kopf.dev', 'patch', { namespaced: false, objects: undefined }),
  ]);
  expect([verdict, sidecar]).toEqual(['FitsWithChanges', { electsLeader: true }]);
  expect(warnings.map(({ message }) => message)).toEqual([expect.stringContaining('--standalone')]);
});

test('a controller that watches each namespace by itself fits as it is', () => {
  const each = { watchedEverywhere: false, watchedIn: ['shop', 'target'] };
  const { verdict, ring, sidecar } = suggest([use('App.paas.io', 'patch', each)]);
  expect([verdict, ring, sidecar]).toEqual(['Fits', ['apps.paas.io'], { electsLeader: true }]);
});

test.each([
  ['the namespace was not sampled', { writtenIn: ['unsampled'] }, {}],
  ['the main object was there, and has been deleted', { writtenIn: ['target'] }, { writtenIn: ['target'] }],
])('there is no evidence of a cross-namespace write if %s', (_, child, main) => {
  const uses = [use('App.paas.io', 'update', main), use('Secret', 'create', { ...ownedBy('App.paas.io'), ...child })];
  expect(suggest(uses).sidecar).toEqual({ electsLeader: true });
});

test('an owner that is never written is a main resource only if the controller creates its children', () => {
  const withPods = (verbs: string) => suggest([use('Job.batch', ''), use('Pod', verbs, ownedBy('Job.batch'))]).ring;
  expect(withPods('create')).toEqual(['jobs.batch > pods']);
  expect(withPods('delete')).toEqual(['pods > jobs.batch']);
});

test('a resource that is created without owners is a main one, with a warning', () => {
  const { ring, warnings } = suggest([use('App.paas.io', 'update'), use('Secret', 'create', ownedBy('Other.else.io'))]);
  expect(ring).toEqual(['apps.paas.io', 'secrets']);
  expect(warnings).toMatchObject([{ reason: 'NoOwner', message: expect.stringContaining('creates secrets, but') }]);
});

test('resources that own themselves or each other are listed once', () => {
  const { ring } = suggest([
    use('A.x.io', 'create', { objects: [object('shop', 'A.x.io', 'B.y.io')] }),
    use('B.y.io', 'create', ownedBy('A.x.io')),
  ]);
  expect(ring).toEqual(['as.x.io > bs.y.io', 'bs.y.io > as.x.io']);
});

const TENANTS = use('Tenant.paas.io', 'update', { namespaced: false, objects: undefined });

test.each([
  [
    'owns objects in a namespace',
    [TENANTS, use('App.paas.io', 'update'), use('Secret', 'create', ownedBy('Tenant.paas.io'))],
    ['tenants.paas.io > secrets', 'apps.paas.io'],
  ],
  [
    'is all that the controller does not make itself',
    [TENANTS, use('ConfigMap', 'create')],
    ['tenants.paas.io > configmaps'],
  ],
  [
    'owns Namespaces',
    [
      TENANTS,
      use('Namespace', 'patch', { namespaced: false, objects: [object('', 'Tenant.paas.io')] }),
      use('ConfigMap', 'patch'),
    ],
    ['tenants.paas.io > namespaces > configmaps'],
  ],
  ['is all that it watches', [TENANTS, use('ConfigMap', 'patch', UNWATCHED)], ['tenants.paas.io']],
])('the ring is by object where a cluster-scoped resource %s', (_, uses, expected) => {
  const { key, ring, reasons, sidecar } = suggest(uses);
  expect([key, ring, reasons[0], sidecar]).toEqual(['Object', expected, 'ClusterScopedRoot', { electsLeader: true }]);
});

describe('where one namespace has', () => {
  const certificates = (counts: Record<string, number>) => [
    use('Certificate.ca.io', 'update', { counts: new Map(Object.entries(counts)) }),
    use('Request.ca.io', 'create', ownedBy('Certificate.ca.io')),
    use('Issuer.ca.io', 'update', { counts: new Map([['shop', 1]]) }),
    use('Secret', 'create update'),
    use('Service', ''),
  ];

  test('most roots, the ring is by object, and every shard sees what they may refer to', () => {
    const suggestion = suggest(certificates({ shop: 30, blog: 29 }));
    expect(suggestion.reasons).toEqual(['BusyNamespace', 'SharedResources', 'NoOwner']);
    expect(asTypeScript(suggestion).join('\n')).toMatchSnapshot();
  });

  test.each([{ shop: 30, blog: 30 }, { shop: 19 }])('no more than in %j, it stays by namespace', (counts) =>
    expect(suggest(certificates(counts)).key).toBeUndefined(),
  );
});

const confined = { watchedEverywhere: false, watchedIn: ['shop'], objects: undefined };
test("a Lease's name is printed only if the ring has it already, and the controller uses it", () => {
  const named = (name: string) => ({ leaderElectionLease: { namespace: 'kube-system', name } });
  const printed = (more: Partial<Evidence>) => suggest(WORKLOADS, more).sidecar;
  expect(printed({ declared: named('leader') })).toEqual(named('leader'));
  expect(printed({ declared: named('wrong') })).toEqual({ electsLeader: true });
  expect(printed({ declared: { electsLeader: false } })).toEqual({});
  expect(printed({ declared: named('leader'), leases: [] })).toEqual({});
});

test.each<[string, string, ServedUse[], Partial<Evidence>]>([
  ['NoLeaderElection', 'Fits', WORKLOADS, { leases: [] }],
  ['ElectsLeader', 'Fits', WORKLOADS, { declared: {} }],
  ['UnknownNames', 'Fits', WORKLOADS, { unserved: ['gones.paas.io'] }],
  ['Webhooks', 'Fits', WORKLOADS, { webhooks: ['ValidatingWebhookConfiguration apps'] }],
  ['Truncated', 'CannotTell', WORKLOADS, { truncated: true }],
  ['Unread', 'CannotTell', WORKLOADS, { unread: ['secrets: 403'] }],
  ['NothingToShard', 'CannotTell', [], {}],
  ['SingleNamespace', 'Fits', [use('App.paas.io', 'update', confined)], {}],
])('%s gives the verdict %s', (reason, verdict, uses, more) => {
  const suggestion = suggest(uses, more);
  expect([suggestion.reasons, suggestion.verdict]).toEqual([[reason], verdict]);
  expect(suggestion.resources !== undefined).toBe(verdict.startsWith('Fits'));
  expect(suggestion.warnings[0].message).toMatchSnapshot();
});

test('a controller of one namespace that also watches Nodes has no cluster-scoped root', () => {
  const { ring, reasons } = suggest([use('App.paas.io', 'update', confined), use('Node', '', { namespaced: false })]);
  expect([ring, reasons]).toEqual([['apps.paas.io'], ['SingleNamespace']]);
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
    const pods = {
      watchedEverywhere: true,
      watchedIn: [],
      isOnlyListed: true,
      writeVerbs: ['create', 'delete'],
      writtenIn: ['a', 'b'],
    };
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
    const code = asTypeScript({ resources: [resource], sidecar }).join('\n');
    expect(code).toMatch(/^[ -~\n]*$/);
    expect(runInNewContext(`({${code}})`)).toEqual({
      resources: [{ resource: { apiGroup: a, resourceType: b } }],
      sidecar,
    });
  });
  fc.assert(property, { seed: 1, numRuns: 100 });
});
