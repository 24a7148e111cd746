import { LEADER_LEASE, STATE_LABEL, pinAnnotation } from '../../src/api/labels';
import type { Hash } from '../../src/placement/hash-ring';
import { selfSigned } from '../support/certificate';
import type { Random } from '../support/random';
import { VirtualClock } from '../support/virtual-clock';
import { Auditor } from './auditor';
import { Network } from './cluster/network';
import type { Call } from './cluster/routes';
import { type Change, Store } from './cluster/store';
import * as names from './names';
import { CHAIN, RING, SHARDER_NAMESPACE, assignmentIn, groupResource } from './names';
import { Provisos } from './provisos';
import { Replica } from './replica';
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

let certificate: ReturnType<typeof selfSigned> | undefined;

/** Everything in one run: an API server, the sharder's replicas, the shards and their objects. */
export class World {
  readonly clock: VirtualClock;
  readonly store = new Store();
  readonly network = new Network(this);
  readonly auditor = new Auditor(this);
  readonly workload = new Workload(this);
  readonly provisos: Provisos;
  /** Ended ones too. */
  readonly replicas: Replica[] = [];
  /** The latest process of each name. */
  readonly shards = new Map<string, Shard>();
  /** By uid. */
  readonly neverAcknowledged = new Set<string>();
  isWebhookReachable = true;
  isInjectingFaults = false;
  /** Lets a fault strike just as the sharder sends a request. */
  onSharderRequest: (call: Call) => void = () => {};
  /** Returns the error with which the API server answers a request of the sharder's, if it is to fail. */
  refuses: (call: Call) => Error | undefined = () => undefined;

  readonly happened = new Set<string>();
  /** Absent unless the run is traced, so that `log?.()` does not even build its text. */
  readonly log?: (line: string) => void;

  constructor(
    readonly random: Random,
    readonly settings: Settings,
    readonly hash: Hash,
    trace?: string[],
  ) {
    this.clock = new VirtualClock(() => random.next());
    this.provisos = new Provisos(this);
    if (trace) this.log = (line) => trace.push(`${(this.clock.now() / 1000).toFixed(3).padStart(8)}  ${line}`);

    const { crt, key } = (certificate ??= selfSigned(`sharder.${SHARDER_NAMESPACE}.svc`));
    const metadata = { namespace: SHARDER_NAMESPACE, name: 'certificate' };
    this.store.create('secrets', { metadata, data: { 'ca.crt': crt, 'tls.crt': crt, 'tls.key': key } });
    this.store.listeners.add((change) => this.onChange(change));
  }

  /** The replica that the leader Lease names, if it is alive. */
  get leader(): Replica | undefined {
    const { holderIdentity } =
      this.store.get('leases', { namespace: SHARDER_NAMESPACE, name: LEADER_LEASE })?.spec ?? {};
    return this.replicas.find(({ identity, process }) => identity === holderIdentity && process.isAlive);
  }

  note(event: string): void {
    this.happened.add(event);
    if (!/^(move|Lease) [A-Z]/.test(event)) this.log?.(`(${event})`);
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

  createNamespace(name: string, pin?: string): void {
    this.store.create('namespaces', { metadata: { name, labels: { [names.TENANT_LABEL]: 'true' } } });
    if (pin) this.pin(name, pin);
  }

  pin(name: string, shard: string): void {
    this.store.patch('namespaces', { name }, { metadata: { annotations: { [pinAnnotation(RING)]: shard } } });
  }

  startShard(name: string): void {
    this.log?.(`${name} starts`);
    const shard = new Shard(this, name);
    this.shards.set(name, shard);
    void shard.run();
  }

  startReplica(): void {
    const replica = new Replica(this, `sharder-${this.replicas.length + 1}`);
    this.replicas.push(replica);
    replica.start();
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
