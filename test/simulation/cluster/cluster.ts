import { LEADER_LEASE, SHARDER_HOLDER, pinAnnotation } from '../../../src/api/labels';
import type { Hash } from '../../../src/placement/hash-ring';
import { selfSigned } from '../../support/certificate';
import type { Random } from '../../support/random';
import { EPOCH, VirtualClock } from '../../support/virtual-clock';
import { RING, SHARDER_NAMESPACE, TENANT_LABEL } from '../names';
import { Replica } from '../replica';
import { Neighbours } from './neighbours';
import { Network } from './network';
import type { Call } from './routes';
import { Steering } from './steering';
import { Store } from './store';

export interface ClusterSettings {
  /** The longest that a write takes to be stored. */
  readonly quietMs: number;
  /** Whether the sharder may watch the ring's resources. */
  readonly mayWatch?: boolean;
  readonly leaderLeaseSeconds: number;
  readonly sweepSeconds: number;
  readonly maxConcurrentWrites: number;
}

/** How long the sharder's hold on a dead shard's Lease lasts. */
const HOLD_MS = 30_000;
/** What a new leader needs to find the half-moved namespaces and renew the holds. */
const TAKEOVER_MS = 5000;

let certificate: ReturnType<typeof selfSigned> | undefined;

/** What the runs of every kind of ring have: an API server, and the sharder's replicas. */
export abstract class Cluster<Settings extends ClusterSettings = ClusterSettings> {
  readonly clock: VirtualClock;
  readonly store = new Store();
  readonly network = new Network(this);
  readonly neighbours = new Neighbours(this);
  readonly steering = new Steering(this);
  abstract readonly auditor: { report(rule: 'No crash', detail: string): void; leaderIsDisturbedFor(ms: number): void };
  /** Ended ones too. */
  readonly replicas: Replica[] = [];
  isInjectingFaults = false;
  isWebhookReachable = true;
  /** Lets a fault strike just as the sharder sends a request. */
  onSharderRequest: (call: Call) => void = () => {};
  /** Returns the error with which the API server answers a request of the sharder's, if it is to fail. */
  refuses: (call: Call) => Error | undefined = () => undefined;

  readonly happened = new Set<string>();
  /** Absent unless the run is traced, so that `log?.()` does not even build its text. */
  readonly log?: (line: string) => void;
  private leaderlessUntil = 0;

  constructor(
    readonly random: Random,
    readonly settings: Settings,
    readonly hash: Hash,
    trace?: string[],
  ) {
    this.clock = new VirtualClock(() => random.next());
    if (trace) this.log = (line) => trace.push(`${(this.clock.now() / 1000).toFixed(3).padStart(8)}  ${line}`);

    const { crt, key } = (certificate ??= selfSigned(`sharder.${SHARDER_NAMESPACE}.svc`));
    const metadata = { namespace: SHARDER_NAMESPACE, name: 'certificate' };
    this.store.create('secrets', { metadata, data: { 'ca.crt': crt, 'tls.crt': crt, 'tls.key': key } });
  }

  /** @param listedAt - for each resource, the version of the replica's latest list of the object's namespace */
  abstract onSharderPatch(resource: string, object: any, listedAt: Record<string, number>): void;

  /** Answers a request to evict or to delete a pod. */
  abstract evict(call: Call): unknown;

  /** The replica that the leader Lease names, if it is alive. */
  get leader(): Replica | undefined {
    const { holderIdentity } =
      this.store.get('leases', { namespace: SHARDER_NAMESPACE, name: LEADER_LEASE })?.spec ?? {};
    return this.replicas.find(({ identity, process }) => identity === holderIdentity && process.isAlive);
  }

  note(event: string): void {
    this.happened.add(event);
    if (!/^(move|Lease|ring) [A-Z]/.test(event)) this.log?.(`(${event})`);
  }

  createNamespace(name: string, pin?: string): void {
    this.store.create('namespaces', { metadata: { name, labels: { [TENANT_LABEL]: 'true' } } });
    if (pin) this.pin(name, pin);
  }

  /** Takes a namespace into the ring's selector, or out of it. */
  select(name: string, isSelected: boolean): void {
    this.store.patch('namespaces', { name }, { metadata: { labels: { [TENANT_LABEL]: `${isSelected}` } } });
  }

  pin(name: string, shard: string): void {
    this.store.patch('namespaces', { name }, { metadata: { annotations: { [pinAnnotation(RING)]: shard } } });
  }

  startReplica(): void {
    const replica = new Replica(this, `sharder-${this.replicas.length + 1}`);
    this.replicas.push(replica);
    replica.start();
  }

  /** Some replica leads again before a hold runs out. Says whether that allows a fault now, with an outage this long. */
  mayBeLeaderless(outageMs: number): boolean {
    const { clock, settings, store } = this;
    const holds = store.list('leases').filter(({ spec }) => spec?.holderIdentity === SHARDER_HOLDER);
    // No Lease can be taken during an outage.
    const oldest = Math.min(clock.now() + outageMs, ...holds.map(({ spec }) => Date.parse(spec.renewTime) - EPOCH));
    // A follower has to see the Lease, wait for its duration, and try again.
    const until = clock.now() + outageMs + settings.leaderLeaseSeconds * 1300;
    if (clock.now() < this.leaderlessUntil || until > oldest + HOLD_MS - TAKEOVER_MS) return false;
    this.leaderlessUntil = until;
    return true;
  }
}
