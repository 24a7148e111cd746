import { RING_LABEL, SIDECAR_REPORT_ANNOTATION, STATE_LABEL, shardLabel } from '../../src/api/labels';
import type { SidecarReport } from '../../src/api/reports/sidecar';
import { hasNativeSidecars, judgeSidecars, judgeWrites } from '../../src/cli/checks/sidecar';
import { sidecarNotes } from '../../src/cli/explain/namespace';
import { summarize } from '../../src/cli/status/summary';
import { describeRing } from '../../src/cli/status/text';
import { Survey, parseRing } from '../../src/cli/survey';

type Shard = Partial<SidecarReport> & { released?: boolean; text?: string; namespace?: string };

function survey(shards: Record<string, Shard>, sidecar: object = {}) {
  const spec = { resources: [{ group: 'apps', resource: 'deployments' }], members: { namespace: 'system' }, sidecar };
  const ready = { type: 'Ready', status: 'True', reason: 'Reconciled', message: '', lastTransitionTime: '' } as const;
  const status = { observedGeneration: 1, shards: 0, availableShards: 0, conditions: [ready] };
  const ring = parseRing({ metadata: { name: 'kcm', generation: 1 }, spec, status }, 'sharding-system');
  const leases = Object.entries(shards).map(([name, { released, text, namespace = 'system', ...report }]) => {
    const annotation = text ?? JSON.stringify({ podUid: 'uid', namespaces: 1, gaining: 0, refused: {}, ...report });
    const labels = { [RING_LABEL]: 'kcm', [STATE_LABEL]: released ? 'dead' : 'ready' };
    return {
      metadata: { namespace, name, labels, annotations: { [SIDECAR_REPORT_ANNOTATION]: annotation } },
      spec: { holderIdentity: released ? '' : name },
    };
  });
  const namespaces = Object.keys(shards).map((shard) => ({
    name: `of-${shard}`,
    labels: { [shardLabel('kcm')]: shard },
  }));
  const result = new Survey(ring, leases, namespaces);
  for (const { name } of namespaces) result.count({ namespace: name, name: 'web' }, true);
  return result;
}

const status = (of: Survey) => describeRing(summarize(of)).join('\n');
const refused = (reason: string, count: number, last = 'create pods in of-a') => ({ [reason]: { count, last } });

const TROUBLED = survey({
  a: { refused: { ...refused('NamespaceGaining', 2), ...refused('ClusterScoped', 1, 'patch nodes') } },
  b: { namespaces: 0, gaining: 1, waitingForWatch: 'replicasets.apps', refused: refused('NamespaceNotOwned', 7) },
  c: { waitingForLeader: 'old-pod_1234', refused: refused('NamespaceGaining', 3, 'update pods in of-c') },
  d: { released: true, replace: 'SidecarRestarted', refused: refused('NoLease', 90) },
  e: { released: true, gaining: 1 },
});

test('status of a ring at rest takes no unlabelled object for a stray', () => {
  expect(status(survey({ a: {}, b: {} }))).toMatchSnapshot();
});

test('status shows what each sidecar waits for, and refused writes by reason', () => {
  expect(status(TROUBLED)).toMatchSnapshot();
});

test('status of a ring that observes points to suggest', () => {
  expect(status(survey({ a: {} }, { observe: true }))).toMatchSnapshot();
});

test('explain tells of the shard, and of writes refused in the namespace', () => {
  expect(sidecarNotes(TROUBLED.ring, 'of-a', 'a', TROUBLED)).toMatchSnapshot();
  expect(sidecarNotes(TROUBLED.ring, 'of-e', 'e', TROUBLED)).toEqual([expect.stringContaining('e is not ready')]);
});

test('a report cannot steer the terminal, and its reasons may be any text', () => {
  const evil = '\u001b[2J\n\u202e';
  const text = status(
    survey({
      a: { replace: evil, refused: { ...refused(evil, 1, evil), ...refused('constructor', 1) } },
      b: { waitingForLeader: evil, refused: refused('NoLease', 1, evil) },
      c: { gaining: 1, waitingForWatch: evil },
      d: { replace: 'toString' },
    }),
  );
  expect(text.split('\\u001b[2J\\u000a\\u202e')).toHaveLength(7);
  expect(text).not.toMatch(/[^\n\P{C}]/u);
  expect(text).toContain('needs replacing: toString.');
  expect(text).toContain('as constructor, such as create pods in of-a, by a. This shardctl does not know');
});

test("a Lease outside the members' namespace has no say", () => {
  expect(judgeSidecars(survey({ a: {}, b: { namespace: 'tenant', replace: 'LeaseTaken' } }))).toBe('1 sidecar at work');
});

test.each<[Record<string, Shard>, string]>([
  [{ a: {}, b: { released: true, replace: 'LeaseTaken' } }, 'Pod b needs replacing: its Lease was taken'],
  [{ a: { waitingForLeader: 'old' } }, 'a waits for old'],
  [
    { a: { otherLease: 'kube-system/real' } },
    "Lease kube-system/real, so it will not lead: set the ring's sidecar.leader",
  ],
  [{ a: { text: '{"namespaces":' } }, 'no sidecar reports on the Lease of a'],
  [{ a: { released: true, waitingForLeader: 'old' } }, 'no sidecar holds a Lease'],
])('check fails for the sidecars %j', (shards, message) => {
  expect(() => judgeSidecars(survey(shards))).toThrow(message);
});

test('check fails only for the refusals that will not end by themselves', () => {
  expect(judgeWrites(survey({ a: {} }))).toBe('none was refused');
  expect(judgeWrites(survey({ a: { refused: refused('NamespaceGaining', 2) } }))).toContain('2 NamespaceGaining');
  expect(() => judgeWrites(TROUBLED)).toThrow(
    /^7 writes refused as NamespaceNotOwned.* 1 write refused as ClusterScoped/,
  );
  expect(() => judgeWrites(survey({}))).toThrow('cannot tell');
});

test('a refused write of a Lease points to leaderElectionLease, and not to crossNamespaceWrites', () => {
  const last = 'update leases.coordination.k8s.io in kube-system';
  const text = status(
    survey({ a: { otherLease: 'kube-system/real', refused: refused('NamespaceNotOwned', 4, last) } }),
  );
  expect(text.match(/sidecar.leaderElectionLease/g)).toHaveLength(2);
  expect(text).not.toContain('crossNamespaceWrites');
});

test('native sidecars need Kubernetes 1.29', () => {
  const versions = ['v1.9.0', 'v1.28.15-eks-1', 'v1.29.0', 'v1.34.3+k3s1', 'v2.0.0', 'devel'];
  expect(versions.filter(hasNativeSidecars)).toEqual(['v1.29.0', 'v1.34.3+k3s1', 'v2.0.0']);
});
