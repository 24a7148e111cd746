/** Where a namespace lives and why, and its ownership tree. */
import { type Assignment, UNASSIGNED, assignmentOf, recordOf } from '../../api/labels';
import { DEFAULT_POOL } from '../../api/ring/pools';
import type { ShardedResource } from '../../api/ring/resolved';
import { quote } from '../../api/validation';
import { HashRing, loadHash } from '../../placement/hash-ring';
import { type ObjectMeta, controllerOf } from '../../kube/resource';
import type { Membership } from '../../membership/membership';
import { Subsets } from '../../placement/pools';
import type { Cluster } from '../cluster';
import { type RingWithStatus, covers, steeringFor } from '../ring';
import { placementReasons, sidecarNotes } from '../sidecar/explain';
import { readShares } from '../sidecar/read';
import { counted, paint, printable, table } from '../terminal';

/** In a sidecar ring by namespace an object has no assignment of its own. */
interface Node extends Partial<Assignment> {
  readonly kind: string;
  readonly name: string;
  readonly children: Node[];
}

interface Listed {
  readonly resource: ShardedResource;
  readonly metadata: ObjectMeta;
  readonly assignment?: Assignment;
}

export async function explainNamespace(cluster: Cluster, ring: RingWithStatus, namespace: ObjectMeta) {
  if (!covers(ring, namespace.labels)) {
    const isExempt = !ring.kind.hasSidecars && ['kube-system', ring.sharderNamespace].includes(namespace.name);
    const why = isExempt
      ? "kube-system and the sharder's own are never sharded."
      : 'The namespaceSelector leaves it out.';
    return { name: ring.name, covered: false, shard: undefined, draining: false, reasons: [why], objects: [] };
  }
  const objects = await listObjects(cluster, ring, namespace.name);
  if (ring.kind.placesRoots) return { name: ring.name, covered: true, ...(await placedByRoot(cluster, ring, objects)) };
  const weight = weightNotes(ring, namespace, objects.filter(({ resource }) => resource.main).length);
  const placement = await (ring.kind.hasMap ? placedByMap : placedByLabel)(cluster, ring, namespace, weight);
  return { name: ring.name, covered: true, ...placement, objects: treeOf(ring, objects) };
}

const poolName = ({ pools }: RingWithStatus, pool = DEFAULT_POOL) => (pools.length > 0 ? pool : undefined);

async function placedByMap(cluster: Cluster, ring: RingWithStatus, namespace: ObjectMeta, weight: string[]) {
  const shares = await readShares(cluster, ring, namespace.name);
  const { shard, draining = false, pool } = shares.census([namespace]).namespaces.get(namespace.name) ?? {};
  const obstacle = shares.whyUnserved(namespace);
  const pod = shares.member(shard)?.pod;
  const reasons = [
    ...placementReasons(shares, namespace),
    ...(ring.sharding.placement === 'Balanced' ? weight : []),
    obstacle ? `It is not served. ${obstacle}` : `It is served by ${pod ? `pod ${pod}` : shard}.`,
    ...sidecarNotes(shares, namespace),
  ];
  const { bucket } = shares.locate(namespace) ?? {};
  return { shard, draining, pool: poolName(ring, pool), bucket, pod, served: !obstacle, reasons };
}

async function placedByRoot(cluster: Cluster, ring: RingWithStatus, listed: readonly Listed[]) {
  const [shares, roots] = await Promise.all([readShares(cluster, ring), cluster.rootsOf(ring)]);
  const objects: Listed[] = [];
  for (const [one, owned] of listed.map((one) => [one, roots.add(one.resource, one.metadata)] as const)) {
    const ancestry = await roots.of(owned);
    const { shard, move } = (ancestry.is === 'Rooted' && shares.locate({ name: ancestry.root })) || {};
    objects.push({
      ...one,
      assignment: { shard: ancestry.is === 'Common' ? '<all>' : shard, draining: move !== undefined },
    });
  }
  const reasons = [
    'Each object goes with the root of its owners.',
    ...shares.shardNames.flatMap((name) => shares.whyNotServing(name) ?? []),
  ];
  return { shard: undefined, draining: false, isSpread: true, reasons, objects: treeOf(ring, objects) };
}

async function placedByLabel(cluster: Cluster, ring: RingWithStatus, namespace: ObjectMeta, weight: string[]) {
  const { membership } = await cluster.shardsOf(ring);
  const record = ring.kind.placesNamespaces ? recordOf(ring.name, namespace) : UNASSIGNED;
  const reasons = [
    ...(await reasonsFor(ring, namespace, membership, weight)),
    ...steeringNotes(ring, namespace, record.shard, membership),
  ];
  return { ...record, pool: poolName(ring, steeringFor(ring, namespace).pool), reasons };
}

function weightNotes(ring: RingWithStatus, namespace: ObjectMeta, mainObjects: number): string[] {
  const { statedWeight, badWeight } = steeringFor(ring, namespace);
  const byLoad = ring.sharding.weightBy === 'Load' ? ', and more for the work that is done in it' : '';
  return [
    statedWeight === undefined
      ? `It weighs ${mainObjects}, its count of main objects${byLoad}.`
      : `It weighs ${statedWeight}, by its annotation.`,
    ...(badWeight === undefined ? [] : [`Its weight annotation ${quote(badWeight)} is ignored: it is not a number.`]),
  ];
}

function steeringNotes(ring: RingWithStatus, namespace: ObjectMeta, shard: string | undefined, membership: Membership) {
  if (!ring.kind.placesNamespaces) return [];
  const { pool, overlapsWith } = steeringFor(ring, namespace);
  const { percent, namespaceSelector } = ring.pools.find(({ name }) => name === pool) ?? {};
  const among = namespaceSelector ? 'those that its selector matches' : 'the namespaces';
  const why = percent === undefined ? 'whose selector matches it' : `which serves ${percent}% of ${among}`;
  const best = new Subsets(membership).bestFor(pool);
  const cordon = membership.cordons.get(shard ?? '');
  return [
    ring.pools.length > 0 &&
      (pool ? `It belongs to pool ${pool}, ${why}.` : 'No pool selects it, so it belongs to the default pool.'),
    overlapsWith && `Pool ${overlapsWith} selects it too, but comes later in the ring.`,
    ring.pools.length > 0 && !best && 'That pool has no ready shard, and no other may stand in.',
    best && best.pool !== pool && 'That pool has no shard to take it, so the default pool stands in.',
    cordon && `${shard} is ${cordon === 'Draining' ? 'being drained' : 'cordoned, and keeps what it has'}.`,
    ring.pausedSince !== undefined && 'The ring is paused, so it leaves its shard only in a failover.',
  ].filter((note) => typeof note === 'string');
}

async function listObjects(cluster: Cluster, ring: RingWithStatus, namespace: string): Promise<Listed[]> {
  const resources = (await cluster.resourcesOf(ring)).filter(({ namespaced }) => namespaced);
  const lists = resources.map(async (resource) => {
    const items = await cluster.client.list(resource, { namespace, metadataOnly: true });
    return items.map(({ metadata }) => ({ resource, metadata }));
  });
  return (await Promise.all(lists)).flat();
}

async function reasonsFor(
  ring: RingWithStatus,
  namespace: ObjectMeta,
  membership: Membership,
  weight: readonly string[],
): Promise<string[]> {
  const { placement, groupByLabel } = ring.sharding;
  const { ready, cordons } = membership;
  const { pin, group, pool } = steeringFor(ring, namespace);
  if (ring.kind.observes)
    return ['The ring only observes: nothing is placed, and the controller sees every namespace.'];
  if (!ring.kind.placesNamespaces) return ['Each main object is hashed by itself, and its children go with it.'];
  if (ready.length === 0) return ['No shard is ready.'];
  if (placement === 'Hash') {
    const usable = new Subsets(membership).bestFor(pool)?.ready ?? [];
    const home = new HashRing(usable, await loadHash()).shardFor(namespace.name);
    return home ? [`Among the ${counted(usable.length, 'ready shard')}, its name hashes to ${home}.`] : [];
  }

  const isBarred =
    cordons.get(pin ?? '') === 'Draining' || (cordons.has(pin ?? '') && recordOf(ring.name, namespace).shard !== pin);
  const isPinned = pin !== undefined && ready.includes(pin) && !isBarred;
  const whyIgnored = isBarred ? 'that shard is cordoned' : 'no such shard is ready';
  return [
    isPinned
      ? `It is pinned to ${pin}.`
      : 'It was placed by load, and stays until its shard leaves or the ring is out of balance.',
    ...(pin !== undefined && !isPinned ? [`Its pin to ${quote(pin)} is ignored: ${whyIgnored}.`] : []),
    ...(group === undefined ? [] : [`It shares its shard with every namespace that has ${groupByLabel}=${group}.`]),
    ...weight,
  ];
}

function treeOf(ring: RingWithStatus, objects: readonly Listed[]): Node[] {
  const entries = new Map(
    objects.map(({ resource: { kind }, assignment, metadata: { uid, name, labels, ownerReferences } }) => {
      const node: Node = {
        kind,
        name,
        ...(ring.kind.labelsObjects && assignmentOf(ring.name, labels)),
        ...assignment,
        children: [],
      };
      return [uid, { node, owner: controllerOf({ ownerReferences })?.uid ?? '' }];
    }),
  );
  const roots: Node[] = [];
  for (const entry of entries.values()) {
    // Objects can own each other in a circle, which is cut at the first one.
    const line = new Set([entry]);
    for (const { owner } of line) line.add(entries.get(owner) ?? entry);
    if (entries.get([...line].at(-1)?.owner ?? '') === entry) entry.owner = '';
    (entries.get(entry.owner)?.node.children ?? roots).push(entry.node);
  }
  return roots;
}

export function describeNamespace(namespace: string, ring: Awaited<ReturnType<typeof explainNamespace>>): string[] {
  const { shard, draining, covered, objects } = ring;
  const where = shard
    ? `${draining ? 'is leaving' : 'is on'} ${shard}`
    : 'isSpread' in ring
      ? 'is spread over the shards'
      : covered
        ? 'has no shard'
        : 'is not covered';
  const columns = objects.some((node) => 'shard' in node) ? 2 : 1;
  const rows = (nodes: readonly Node[], indent?: string): string[][] =>
    nodes.flatMap((node, index) => {
      const [branch, below] =
        indent === undefined ? ['', ''] : index === nodes.length - 1 ? ['└─', '  '] : ['├─', '│ '];
      const label = (node.shard ?? '<none>') + (node.draining ? ' (draining)' : '');
      const isMisplaced = shard !== undefined && (node.shard !== shard || node.draining);
      const row = [
        printable(`${indent ?? ''}${branch}${node.kind}/${node.name}`),
        isMisplaced ? paint('red', label) : printable(label),
      ];
      return [row.slice(0, columns), ...rows(node.children, (indent ?? '') + below)];
    });
  return [
    `${paint('bold', ring.name)}: ${printable(`namespace ${namespace} ${where}`)}`,
    ...ring.reasons.map(printable),
    ...(objects.length > 0 ? ['', ...table([['OBJECT', 'SHARD'].slice(0, columns), ...rows(objects)])] : []),
  ];
}
