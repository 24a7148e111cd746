import { SIDECAR_REPORT_ANNOTATION, SHARDER_NOTE_ANNOTATION, drainLabel, pinAnnotation } from '../../../src/api/labels';
import type { RingSpec } from '../../../src/api/ring/schema';
import { keyOf } from '../../../src/kube/resource';
import type { Hash } from '../../../src/placement/hash-ring';
import type { Random } from '../../support/random';
import { Cluster } from '../cluster/cluster';
import type { Call } from '../cluster/routes';
import type { Change } from '../cluster/store';
import { CHAIN, LEASE_NAMESPACE, RING, TENANT_LABEL, assignmentIn, groupResource } from '../names';
import { Auditor } from './auditor';
import { Members } from './members';

export const DEFAULT_SETTINGS = {
  kind: 'Deployment' as 'Deployment' | 'StatefulSet',
  replicas: 2,
  namespaces: 6,
  placement: 'Balanced' as 'Balanced' | 'Hash',
  settleMs: 5000,
  rejoinMs: 0,
  quietMs: 2000,
  leaderLeaseSeconds: 15,
  shardLeaseSeconds: 15,
  sweepSeconds: 300,
  maxConcurrentWrites: 32,
  /** When the controller starts its informers. Without an election, it has no way to learn that it should stop. */
  election: 'before informers' as 'before informers' | 'after informers' | 'none',
  /** How its informers get the current state. */
  listing: 'whole' as 'whole' | 'paged' | 'streamed',
  wantsBookmarks: true,
  /** The longest that the controller takes to read an event, while it is not stalled. */
  cacheLagMs: 10,
  /** The longest between a look at its cache and the write that follows. */
  reconcileMs: 30,
  /** The longest that a pod takes to start. */
  startMs: 2000,
  /** How long a new pod has to be ready before a rolling update goes on. */
  minReadyMs: 0,
  faultsMs: 0,
  aim: 0,
  /** What users do, and the faults. */
  faults: [] as readonly string[],
};

export type Settings = typeof DEFAULT_SETTINGS;

export const ELECTION_LEASE = { namespace: 'kube-system', name: 'stock-controller' };
export const GROUP_LABEL = 'team';
export const RESOURCES = CHAIN.slice(0, -1).map((resource, depth) => ({
  ...groupResource(resource),
  controlledResources: [groupResource(CHAIN[depth + 1])],
}));

/** Everything in one run of a sidecar ring: the cluster, the members' pods, and the objects. */
export class SidecarWorld extends Cluster<Settings> {
  readonly auditor = new Auditor(this);
  readonly members = new Members(this);

  constructor(random: Random, settings: Settings, hash: Hash, trace?: string[]) {
    super(random, settings, hash, trace);
    if (trace) this.store.listeners.add((change) => this.trace(change));
  }

  get sidecarSpec(): NonNullable<RingSpec['sidecar']> {
    return this.settings.election === 'none' ? {} : { leaderElectionLease: ELECTION_LEASE };
  }

  onSharderPatch(resource: string): void {
    if (CHAIN.includes(resource)) this.auditor.report('Hands off', `the sharder patches ${resource}`);
  }

  evict(call: Call): unknown {
    return this.members.evict(call);
  }

  createRing(): void {
    const { placement, settleMs, quietMs, rejoinMs } = this.settings;
    const spec = {
      resources: RESOURCES,
      namespaceSelector: { matchLabels: { [TENANT_LABEL]: 'true' } },
      members: { namespace: LEASE_NAMESPACE },
      sharding: {
        placement,
        ...(placement === 'Balanced' && { groupByLabel: GROUP_LABEL }),
        settleSeconds: settleMs / 1000,
        quietSeconds: quietMs / 1000,
        rejoinSeconds: rejoinMs / 1000,
      },
      sidecar: this.sidecarSpec,
    };
    this.store.create('controllerrings', { metadata: { name: RING, generation: 1 }, spec });
  }

  /** Of the ring's resources, without the sharder's own Secret. */
  objects(resource: string): any[] {
    return this.store.list(resource).filter(({ metadata }) => metadata.generateName);
  }

  childrenOf(resource: string, owner: any): any[] {
    const below = CHAIN[CHAIN.indexOf(resource) + 1];
    return below ? this.store.list(below).filter(({ ownerUid }) => ownerUid === owner.metadata.uid) : [];
  }

  exists(resource: string, { metadata }: any): boolean {
    return this.store.get(resource, metadata)?.metadata.uid === metadata.uid;
  }

  createApp(namespace: string): void {
    this.store.create(CHAIN[0], { metadata: { namespace, generateName: 'app-' } });
  }

  /** With its descendants, as the garbage collector would. */
  delete(resource: string, object: any): void {
    this.store.delete(resource, { ...object.metadata, resourceVersion: undefined });
    for (const child of this.childrenOf(resource, object)) this.delete(CHAIN[CHAIN.indexOf(resource) + 1], child);
  }

  private trace({ resource, current, previous }: Change): void {
    const [now, then] = [describe(resource, current), describe(resource, previous)];
    if (now !== then) this.log!(`${resource} ${keyOf((current ?? previous).metadata)}: ${now}`);
  }
}

function describe(resource: string, object: any): string {
  if (!object) return 'deleted';
  const { labels = {}, annotations = {} } = object.metadata;
  switch (resource) {
    case 'leases': {
      const report = annotations[SIDECAR_REPORT_ANNOTATION]?.replace(/,"refused".*/, '}');
      return [`held by ${object.spec.holderIdentity || 'nobody'}`, report, annotations[SHARDER_NOTE_ANNOTATION]].join(
        ' ',
      );
    }
    case 'controllerrings':
      return object.status?.conditions.find(({ type }) => type === 'Converged').message ?? 'new';
    case 'namespaces':
      return JSON.stringify({
        shard: assignmentIn(object).shard,
        to: labels[drainLabel(RING)],
        pin: annotations[pinAnnotation(RING)],
        group: labels[GROUP_LABEL],
        tenant: labels[TENANT_LABEL],
      });
    default:
      return object.ownerUid ? `of ${object.ownerUid}, by ${object.createdBy}` : 'created';
  }
}
