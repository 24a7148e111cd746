/** Checks of a sidecar ring. */
import type { V1NodeStatus, VersionInfo } from '@kubernetes/client-node';
import { NOT_CALLING } from '../../api/reports/advice';
import { listSome } from '../../api/validation';
import type { KubeObject, Resource } from '../../kube/resource';
import type { Cluster } from '../cluster';
import type { Described } from '../census';
import { type RingWithStatus, covers } from '../ring';
import { readShares } from '../sidecar/read';
import { describeRefusal, refusalsOf } from '../sidecar/refusals';
import type { RingShares } from '../sidecar/shares';
import { counted } from '../terminal';

const nodes: Resource<KubeObject & { status?: V1NodeStatus }> = {
  group: '',
  version: 'v1',
  resource: 'nodes',
  kind: 'Node',
};

/** From this minor version on, an init container can have `restartPolicy: Always` without a feature gate. */
const NATIVE_SIDECARS = 29;

/** Takes a version such as `v1.30.2-gke.1`. */
export function hasNativeSidecars(version: string): boolean {
  const [, major = 0, minor = 0] = /^v?(\d+)\.(\d+)/.exec(version) ?? [];
  return Number(major) > 1 || Number(minor) >= NATIVE_SIDECARS;
}

export async function checkNativeSidecars({ client }: Cluster): Promise<string> {
  const needed = `native sidecars need 1.${NATIVE_SIDECARS}`;
  const { gitVersion } = await client.request<VersionInfo>({ method: 'GET', path: '/version' });
  if (!hasNativeSidecars(gitVersion)) throw new Error(`Kubernetes is ${gitVersion}, and ${needed}: upgrade it`);
  const old: string[] = [];
  for await (const { items } of client.pages(nodes)) {
    for (const { metadata, status } of items) {
      const version = status?.nodeInfo?.kubeletVersion;
      if (version && !hasNativeSidecars(version)) old.push(`${metadata.name} (${version})`);
    }
  }
  if (old.length > 0) throw new Error(`${needed}: upgrade the kubelet of ${listSome(old)}`);
  return `Kubernetes ${gitVersion} has them`;
}

export async function checkObserver(cluster: Cluster, ring: RingWithStatus): Promise<string> {
  const { membership, reports } = await cluster.shardsOf(ring);
  const { ready } = membership;
  const silent = ready.filter((shard) => !reports.has(shard));
  if (silent.length > 0) {
    throw new Error(`no sidecar reports on the Lease of ${listSome(silent)}: add its workload with ring.addMember`);
  }
  if (ready.length === 0) throw new Error(`no sidecar observes: if the ring's pod runs, its controller ${NOT_CALLING}`);
  return `${counted(ready.length, 'sidecar')} at work`;
}

export const checkShards = async (cluster: Cluster, ring: RingWithStatus): Promise<string> =>
  judgeShards(await readShares(cluster, ring));

export function judgeShards(shares: RingShares): string {
  const { members } = shares;
  if (members.length === 0)
    throw new Error("the ring has no shards: add its controller's workload with ring.addMember");
  const faults = members.flatMap(({ name }) => shares.whyNotServing(name) ?? []);
  if (faults.length > 0) throw new Error(listSome(faults, ' '));
  return `${counted(members.length, 'shard')} at work`;
}

export const checkWrites = async (cluster: Cluster, ring: RingWithStatus): Promise<string> =>
  judgeWrites(await readShares(cluster, ring));

export function judgeWrites({ reports }: RingShares): string {
  if (reports.size === 0) throw new Error('cannot tell, as no sidecar reports: see shardctl status');
  const refusals = refusalsOf(reports);
  const lasting = refusals.filter((refusal) => refusal.lasting);
  if (lasting.length > 0) throw new Error(lasting.map(describeRefusal).join(' '));
  const passing = refusals.map(({ reason, count }) => `${count} ${reason}`).join(', ');
  return passing ? `refused only for a while: ${passing}` : 'none was refused';
}

export const checkNamespaces = async (cluster: Cluster, ring: RingWithStatus): Promise<string> =>
  judgeNamespaces(await readShares(cluster, ring), await cluster.placedBy(ring));

export function judgeNamespaces(shares: RingShares, all: readonly Described[]): string {
  const unserved = all.filter((namespace) => covers(shares.ring, namespace.labels) && shares.whyUnserved(namespace));
  const [first] = unserved;
  if (!first) return 'a shard that is at work serves each';
  const next = shares.ring.kind.placesRoots ? 'status' : `explain ${first.name}`;
  throw new Error(`no shard serves ${listSome(unserved.map(({ name }) => name))}: see shardctl ${next}`);
}
