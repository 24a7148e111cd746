import { CORDON_ANNOTATION, SIDECAR_REPORT_ANNOTATION } from '../../../src/api/labels';
import { reportOf } from '../../../src/api/reports/sidecar';
import type { Pool } from '../../../src/api/ring/pools';
import type { RingSpec, RingStatus } from '../../../src/api/ring/schema';
import { claimName } from '../../../src/api/shares/leases';
import { type ShardMap, parseMap, shardAt, shardMapName } from '../../../src/api/shares/map';
import { positionByLabels } from '../../../src/api/shares/records';
import { keyOf } from '../../../src/kube/resource';
import type { Hash } from '../../../src/placement/hash-ring';
import type { Random } from '../../support/random';
import { Cluster } from '../cluster/cluster';
import type { Call } from '../cluster/routes';
import { CANARY } from '../cluster/steering';
import { type Change, merged } from '../cluster/store';
import { CHAIN, LEASE_NAMESPACE, RING, TENANT_LABEL, groupResource } from '../names';
import { Auditor } from './auditor';
import { ELECTION_LEASE } from './controller';
import { evict } from './evictions';
import type { Original } from './original';
import type { Pod } from './pod';
import { Deployment, type Release, StatefulSet, type Workload } from './workload';

export const DEFAULT_SETTINGS = {
  /** The first two are a Deployment's, and the others a StatefulSet's. */
  strategy: 'RollingUpdate' as 'RollingUpdate' | 'Recreate' | 'Ordered' | 'Parallel',
  /** These two count only for a controller that elects. */
  maxSurge: 1,
  maxUnavailable: 0,
  /** A PodDisruptionBudget lets one pod of a workload go at a time. */
  hasBudget: false,
  replicas: 2,
  namespaces: 6,
  /** The workload runs unsharded at first. */
  hasOriginal: false,
  key: 'Namespace' as 'Namespace' | 'Object',
  /** The promises are judged for each main object, and not for each namespace. Secrets can then own Secrets. */
  auditsObjects: false,
  hasSelector: false,
  hasGroups: false,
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
  /** The ring has `leaderElectionLease`, and not only `electsLeader`. */
  namesLease: true,
  /** Its container has a flag for that. */
  showsElection: true,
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
  /** From the install to the first fault. */
  calmMs: 0,
  faultsMs: 0,
  /** For Leases to run out, for a crashing container's back-off, and for the pauses between rounds. */
  recoveryMs: 1_200_000,
  aim: 0,
  /** What operators do, and the faults. */
  faults: [] as readonly string[],
  /** Once the ring is at rest, the sharder stops for good. */
  endsWithoutSharder: false,
};

export type Settings = typeof DEFAULT_SETTINGS;

export const STOCK = 'stock';
export const GROUP_LABEL = 'team';
export const POOL_LABEL = 'tier';
export const MAP_REF = { namespace: LEASE_NAMESPACE, name: shardMapName(RING) };
export const claimRef = (shard: string) => ({ namespace: LEASE_NAMESPACE, name: claimName(shard) });

/** Everything in one run of a sidecar ring: the cluster, the members' pods, and the objects. */
export class SidecarWorld extends Cluster<Settings> {
  readonly auditor = new Auditor(this);
  readonly stock: Workload;
  /** The pool's workload, if there is one. */
  canary: Workload | undefined;
  /** The pods whose processes may still run, whether or not their objects exist. */
  readonly running = new Set<Pod>();
  /** The uids of the objects whose root has changed, by a new owner or one that has gone. */
  readonly rerooted = new Set<string>();
  /** Ended ones too. */
  readonly originals: Original[] = [];
  /** As it is stored. */
  map: ShardMap | undefined;
  /** Until then, a PodDisruptionBudget allows no eviction. */
  protectedUntil = 0;
  /** Until then, new pods do not start. */
  unschedulableUntil = 0;
  /** Until then, something that `later` was given has yet to happen. */
  faultsLastUntil = 0;
  /** Told of each request of the sharder's or a sidecar's own, as it is sent. */
  readonly requestListeners = new Set<(call: Call) => void>([(call) => this.auditor.onRequest(call)]);

  constructor(random: Random, settings: Settings, hash: Hash, trace?: string[]) {
    super(random, settings, hash, trace);
    this.stock = this.workloadNamed(STOCK);
    this.onSharderRequest = (call) => this.requestListeners.forEach((listener) => listener(call));
    this.store.listeners.add(({ current, previous }) => {
      if ((current ?? previous).metadata.name !== MAP_REF.name) return;
      const before = this.map;
      this.map = current && parseMap(current.data);
      this.auditor.onMap(this.map, before);
    });
    if (trace) this.store.listeners.add((change) => this.trace(change));
  }

  get elects(): boolean {
    return this.settings.election !== 'none';
  }

  /** These three are what the constructs make of the settings. */
  get follows(): boolean {
    return this.elects && this.settings.strategy === 'RollingUpdate';
  }

  get rollingUpdate(): Pick<Settings, 'maxSurge' | 'maxUnavailable'> {
    return this.elects ? this.settings : { maxSurge: 0, maxUnavailable: 1 };
  }

  get sidecarSpec(): NonNullable<RingSpec['sidecar']> {
    if (!this.elects) return {};
    return this.settings.namesLease ? { leaderElectionLease: ELECTION_LEASE } : { electsLeader: true };
  }

  /** The ring's rules on labels, as a patch of its spec. */
  get rules(): object {
    const { hasSelector, hasGroups, placement } = this.settings;
    return {
      namespaceSelector: hasSelector ? { matchLabels: { [TENANT_LABEL]: 'true' } } : null,
      sharding: { groupByLabel: hasGroups && placement === 'Balanced' ? GROUP_LABEL : null },
    };
  }

  get resources(): RingSpec['resources'] {
    return CHAIN.slice(0, -1).map((resource, depth) => {
      const children = CHAIN.slice(depth === 1 && this.settings.auditsObjects ? 1 : depth + 1, depth + 2);
      return { ...groupResource(resource), controlledResources: children.map(groupResource) };
    });
  }

  /** What the promises are judged for. */
  unitOf({ metadata }: any): string {
    return this.settings.auditsObjects ? metadata.uid : metadata.namespace;
  }

  get workloads(): Workload[] {
    return this.canary ? [this.stock, this.canary] : [this.stock];
  }

  get pods(): Pod[] {
    return this.workloads.flatMap(({ pods }) => pods);
  }

  get shards(): string[] {
    return Object.keys(this.map?.shards ?? {});
  }

  get status(): RingStatus | undefined {
    return this.store.get('controllerrings', { name: RING })?.status;
  }

  condition(type: string) {
    return this.status?.conditions?.find((one) => one.type === type);
  }

  onSharderPatch(): void {}

  evict(call: Call): unknown {
    return evict(this, call);
  }

  /** Creates the namespaces, the ring and its member, and starts the sharder. */
  async install(release: Release = {}): Promise<void> {
    const { settings, stock, clock, random } = this;
    for (let index = 0; index < settings.namespaces; index++) {
      this.createNamespace(`ns-${index}`);
      this.createApp(`ns-${index}`);
    }
    this.startReplica();
    this.startReplica();
    const replicas = this.isCountInRing ? 1 : settings.replicas;
    if (!settings.hasOriginal) {
      stock.create(replicas, release);
      return this.createRing();
    }
    stock.create(1, { isOriginal: true });
    await clock.advance(random.between(3000, 6000));
    const steps = [() => this.createRing(), () => (stock.roll(release), stock.scale(replicas))];
    const [first, second] = random.chance(0.5) ? steps : steps.toReversed();
    first();
    await clock.advance(random.pick([0, 5000]));
    second();
  }

  /** Adds the pool's workload, of one pod, or changes what it serves. */
  setPool(pool: Omit<Pool, 'name'>, release: Release = {}): void {
    if (!this.canary) (this.canary = this.workloadNamed(CANARY)).create(1, release);
    this.canary.scale(1);
    this.steering.changeSpec({ members: this.members, pools: [{ name: CANARY, ...pool }] });
  }

  /** Returns false if the shard has no Lease. */
  cordon(shard: string, value: 'true' | 'drain' | null): boolean {
    return this.steering.cordon(claimName(shard), value);
  }

  label(name: string, labels: object): boolean {
    const { store } = this;
    return !!store.get('namespaces', { name }) && !!store.patch('namespaces', { name }, { metadata: { labels } });
  }

  /** The shard that the map and the Namespace's labels call for. */
  homeOf(name: string): string | undefined {
    const { map, store, hash } = this;
    const { labels } = store.get('namespaces', { name }).metadata;
    return map && shardAt(map.shares, hash, positionByLabels(map.rules, name, labels));
  }

  /** The pod that the shard's Lease names. */
  holderOf(shard: string | undefined): Pod | undefined {
    const uid = this.store.get('leases', claimRef(shard ?? ''))?.spec?.holderIdentity;
    return [...this.running].find((pod) => pod.uid === uid);
  }

  /** The names of the ring's namespaces. */
  tenants(): string[] {
    const isSelected = ({ metadata }) => !this.settings.hasSelector || metadata.labels[TENANT_LABEL] === 'true';
    return this.store
      .list('namespaces')
      .filter(isSelected)
      .map(({ metadata }) => metadata.name);
  }

  /** Of the ring's resources, without the sharder's own Secret and the map. */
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

  /** The uid that the store would give the next object. */
  nextUid({ generateName }: { generateName: string }): string {
    return `${generateName}${this.store.version}#${this.store.version + 1}`;
  }

  createApp(namespace: string): void {
    this.store.create(CHAIN[0], { metadata: { namespace, generateName: 'app-' } });
  }

  /** With its descendants, as the garbage collector would. */
  delete(resource: string, object: any): void {
    this.store.delete(resource, { ...object.metadata, resourceVersion: undefined });
    for (const below of CHAIN.slice(1))
      for (const child of this.objects(below))
        if (child.ownerUid === object.metadata.uid && this.exists(below, child)) this.delete(below, child);
  }

  deleteNamespace(name: string): void {
    for (const resource of CHAIN)
      for (const object of this.objects(resource))
        if (object.metadata.namespace === name && this.exists(resource, object)) this.delete(resource, object);
    this.store.delete('namespaces', { name });
  }

  /** For the second half of a fault. The ring is not at rest before it. */
  later(ms: number, action: () => unknown): void {
    this.faultsLastUntil = Math.max(this.faultsLastUntil, this.clock.now() + ms);
    this.clock.after(ms, action);
  }

  stopSharder(): void {
    for (const replica of this.replicas) replica.kill();
  }

  private workloadNamed(name: string): Workload {
    const isStateful = ['Ordered', 'Parallel'].includes(this.settings.strategy);
    return isStateful ? new StatefulSet(this, name) : new Deployment(this, name);
  }

  /** So it is for a member whose manifest does not show that it elects. */
  private get isCountInRing(): boolean {
    return !this.elects || !this.settings.showsElection;
  }

  private get members() {
    const replicas = this.isCountInRing ? this.settings.replicas : undefined;
    const workloads = this.workloads.map(({ kind, name }) => ({ kind, name, ...(name === STOCK && { replicas }) }));
    return { namespace: LEASE_NAMESPACE, workloads };
  }

  private createRing(): void {
    const { key, placement, settleMs, quietMs, rejoinMs } = this.settings;
    const spec = {
      resources: this.resources,
      members: this.members,
      sharding: {
        key,
        placement,
        settleSeconds: settleMs / 1000,
        quietSeconds: quietMs / 1000,
        rejoinSeconds: rejoinMs / 1000,
      },
      sidecar: this.sidecarSpec,
    };
    this.store.create('controllerrings', { metadata: { name: RING, generation: 1 }, spec: merged(spec, this.rules) });
  }

  private trace({ resource, current, previous }: Change): void {
    const [now, then] = [describe(resource, current), describe(resource, previous)];
    if (now !== then) this.log!(`${resource} ${keyOf((current ?? previous).metadata)}: ${now}`);
  }
}

function describe(resource: string, object: any): string {
  if (!object) return 'deleted';
  const { metadata, spec, status, data } = object;
  const { labels = {}, annotations = {} } = metadata;
  switch (resource) {
    case 'leases': {
      if (!annotations[SIDECAR_REPORT_ANNOTATION]) return JSON.stringify([spec?.holderIdentity, annotations]);
      const { controller, view, isReadyToTakeOver, outdated, waitingForLeader, elections } = reportOf(annotations)!;
      const report = { controller, view, isReadyToTakeOver, outdated, waitingForLeader, elections };
      const cordon = annotations[CORDON_ANNOTATION];
      return `held by ${spec.holderIdentity || 'nobody'} ${JSON.stringify({ ...report, cordon })}`;
    }
    case 'controllerrings': {
      const faults = status?.conditions.filter((one) => one.status === 'False') ?? [];
      return faults.map(({ reason, message }) => `${reason}: ${message}`).join(' ') || (status ? 'green' : 'new');
    }
    case 'pods':
      if (metadata.deletionTimestamp) return 'terminating';
      return `${status.phase}, ${status.conditions?.[0].status === 'True' ? 'ready' : 'not ready'}`;
    case 'deployments':
    case 'statefulsets':
      return `${spec.replicas} replicas`;
    case 'namespaces':
      return JSON.stringify({ ...labels, ...annotations });
    case 'events':
      return object.message;
    default:
      if (metadata.name === MAP_REF.name) return Object.values(data).join();
      return object.ownerUid ? `of ${object.ownerUid}, by ${object.createdBy}` : 'created';
  }
}
