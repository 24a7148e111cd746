import { LEADER_LEASE, STATE_LABEL, isOurKey, pinAnnotation } from '../../src/api/labels';
import type { Hash } from '../../src/placement/hash-ring';
import type { Random } from '../support/random';
import { Auditor } from './auditor';
import { Cluster } from './cluster/cluster';
import type { Call } from './cluster/routes';
import type { Change } from './cluster/store';
import * as names from './names';
import { CHAIN, RING, assignmentIn, groupResource } from './names';
import { Provisos } from './provisos';
import { Shard } from './shard';
import { Workload } from './workload';

export const DEFAULT_SETTINGS = {
  placement: 'Balanced',
  settleMs: 0,
  quietMs: 2000,
  drainTimeoutMs: 8000,
  rejoinMs: 0,
  hasMembers: true,
  /** Whether the sharder may watch the ring's resources. */
  mayWatch: true,
  leaderLeaseSeconds: 15,
  sweepSeconds: 300,
  maxConcurrentWrites: 32,
  /** The longest that a reconcile takes, not counting its writes. */
  reconcileMs: 30,
  /** The longest that a shard's cache lags while it is not stalled. */
  cacheLagMs: 10,
  /** For how long faults are injected. */
  faultsMs: 0,
  /** The chance that one strikes just as the sharder sends a request. */
  aim: 0,
  faults: [] as readonly string[],
};

export type Settings = typeof DEFAULT_SETTINGS;

/** Everything in one run of a label ring: the cluster, the shards and their objects. */
export class World extends Cluster<Settings> {
  readonly auditor = new Auditor(this);
  readonly workload = new Workload(this);
  readonly provisos = new Provisos(this);
  /** The latest process of each name. */
  readonly shards = new Map<string, Shard>();
  /** By uid. */
  readonly neverAcknowledged = new Set<string>();

  constructor(random: Random, settings: Settings, hash: Hash, trace?: string[]) {
    super(random, settings, hash, trace);
    this.store.listeners.add((change) => this.onChange(change));
  }

  onSharderPatch(resource: string, object: any, listedAt: Record<string, number>): void {
    if (resource === 'namespaces' && Object.keys(object.metadata.labels ?? {}).some(isOurKey))
      this.auditor.report('No crash', `the sharder has labelled Namespace ${object.metadata.name}`);
    this.workload.onSharderPatch(resource, object, listedAt);
  }

  evict({ name }: Call): void {
    this.auditor.report('No crash', `the sharder of a label ring evicts ${name}`);
  }

  createRing(): void {
    const { placement, settleMs, quietMs, drainTimeoutMs, rejoinMs, hasMembers } = this.settings;
    const spec = {
      resources: CHAIN.slice(0, -1).map((resource, depth) => ({
        ...groupResource(resource),
        controlledResources: [groupResource(CHAIN[depth + 1])],
      })),
      namespaceSelector: { matchLabels: { [names.TENANT_LABEL]: 'true' } },
      ...(hasMembers && {
        members: { namespace: names.LEASE_NAMESPACE, serviceAccountNames: [names.SERVICE_ACCOUNT] },
      }),
      sharding: {
        placement,
        settleSeconds: settleMs / 1000,
        quietSeconds: quietMs / 1000,
        drainTimeoutSeconds: drainTimeoutMs / 1000,
        rejoinSeconds: rejoinMs / 1000,
      },
    };
    this.store.create('controllerrings', { metadata: { name: RING, generation: 1 }, spec });
  }

  startShard(name: string): void {
    this.log?.(`${name} starts`);
    const shard = new Shard(this, name);
    this.shards.set(name, shard);
    void shard.run();
  }

  private onChange({ resource, current, previous }: Change): void {
    const [after, before] = [assignmentIn(current), assignmentIn(previous)];
    if (resource === 'namespaces' && after.shard && before.shard && after.shard !== before.shard) {
      this.note(before.draining ? 'handover' : 'failover');
    }
    const holder = current?.spec?.holderIdentity;
    if (current?.metadata.name === LEADER_LEASE && holder !== previous?.spec.holderIdentity) {
      this.auditor.leaderIsDisturbedFor(holder ? 1000 : 5000);
    }
    if (!this.log) return;
    const [now, then] = [describe(resource, current), describe(resource, previous)];
    const { namespace, name, ownerReferences } = (current ?? previous).metadata;
    const origin = !previous && ownerReferences && CHAIN.includes(resource) ? ` (of ${ownerReferences[0].name})` : '';
    if (now !== then) this.log(`${resource} ${namespace ? `${namespace}/` : ''}${name}${origin}: ${now}`);
  }
}

function describe(resource: string, object: any): string {
  if (!object) return 'deleted';
  const { labels = {}, annotations = {} } = object.metadata;
  if (resource === 'leases') return `held by ${object.spec.holderIdentity || 'nobody'} ${labels[STATE_LABEL] ?? ''}`;
  if (resource === 'controllerrings') return object.status?.conditions.map(({ reason }) => reason).join(' ') ?? 'new';
  const { shard = 'unlabelled', draining } = assignmentIn(object);
  const notes =
    resource === 'namespaces' && `pin ${annotations[pinAnnotation(RING)]}, tenant ${labels[names.TENANT_LABEL]}`;
  return [shard, draining && 'drain', notes].filter(Boolean).join(', ');
}
