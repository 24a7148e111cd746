import type { RefusalReason } from '../../../src/api/reports/sidecar';
import { claimName } from '../../../src/api/shares/leases';
import type { ShardMap } from '../../../src/api/shares/map';
import { keyOf } from '../../../src/kube/resource';
import type { NamespaceView } from '../../../src/sidecar/view/namespaces';
import type { Call } from '../cluster/routes';
import { CHAIN, LEASE_NAMESPACE, RING } from '../names';
import type { Controller } from './controller';
import type { Pod } from './pod';
import { unserved } from './rest';
import type { SidecarWorld } from './world';

/** The promises of a sidecar ring, and what else every run has to show. */
export type Rule =
  | 'One writer'
  | 'One worker'
  | 'No lies'
  | 'Never beside the original'
  | 'An ordinary life'
  | 'Hands off'
  | 'No single point'
  | 'No tenant stalls another'
  /** A release that does not work replaces no more pods than the strategy lets go at once. */
  | 'A bad release stops'
  /** Only a pod with an old view or without a shard is evicted, and no more rounds begin than something has called for. */
  | 'Bounded evictions'
  /** The ring is not green for long while a namespace is unserved. */
  | 'Green means served'
  /** After the faults the ring comes to rest, with all its work done, and says so. */
  | 'Convergence'
  | 'No crash';

/** For a Lease to be overdue, and the sharder to say so. */
const NOTICE_MS = 30_000;
/** What a fault can lead to takes this long: a Lease runs out, or a client backs off. */
const AFTERMATH_MS = 65_000;
/** Each move restarts two shards, so one tenant's labels may not cost more than one in this time. */
const BETWEEN_MOVES_MS = 25_000;

/** Judges by what is stored and by what the controllers have and do. It knows nothing of the sharder's insides. */
export class Auditor {
  /** The first of each rule. */
  readonly violations: { rule: Rule; detail: string }[] = [];
  readonly evicted: Pod[] = [];
  /** By namespace or by object, the pods that have written there, in order. */
  private readonly writers = new Map<string, Pod[]>();
  /** By a claim's name, its holder. A Lease that is deleted keeps the one that it had. */
  private readonly holders = new Map<string, string | undefined>();
  /** The pods whose view has at some time not been their shard's share, or that have lost their shard. */
  private readonly dispensable = new Set<string>();
  /** By namespace, when its labels last began a round, and under which leader and which spec of the ring. */
  private readonly relabelled = new Map<string, { at: number; leader: unknown; generation: number }>();
  /** A fault has cost these pods their shards for good, and their controllers do not elect. They run on until evicted. */
  private readonly cutOff = new Set<Pod>();
  private roundsLeft = 0;
  private leaderDisturbedUntil = 0;
  private podsDisturbedUntil = 0;
  private wasTruthfulAt = 0;

  constructor(private readonly world: SidecarWorld) {
    world.store.listeners.add(({ resource, current }) => {
      if (resource === 'mutatingwebhookconfigurations') this.report('Hands off', 'there is a webhook configuration');
      if (resource === 'leases' && current?.metadata.name.startsWith(claimName(''))) {
        this.holders.set(current.metadata.name, current.spec?.holderIdentity);
      }
    });
  }

  leaderIsDisturbedFor(ms: number): void {
    this.leaderDisturbedUntil = Math.max(this.leaderDisturbedUntil, this.world.clock.now() + ms);
  }

  /** For a fault that can cost a pod its Lease, or keep it from hearing of a change. */
  podsAreDisturbedFor(ms: number): void {
    this.podsDisturbedUntil = Math.max(this.podsDisturbedUntil, this.world.clock.now() + ms + AFTERMATH_MS);
  }

  /** For a change that may take this many rounds. */
  allowRounds(count: number): void {
    this.roundsLeft += count;
  }

  report(rule: Rule, detail: string): void {
    if (this.violations.some((known) => known.rule === rule)) return;
    this.violations.push({ rule, detail });
    this.world.log?.(`VIOLATION of ${rule}: ${detail}`);
  }

  onRequest({ method, resource, namespace, query }: Call): void {
    const isTenants = resource === 'namespaces' || (CHAIN.includes(resource) && namespace !== LEASE_NAMESPACE);
    if (method !== 'GET' && !query.dryRun && isTenants) this.report('Hands off', `${method} of ${resource}`);
  }

  onMap(map: ShardMap | undefined, before: ShardMap | undefined): void {
    const { world } = this;
    for (const pod of world.running) if (!this.hasCurrentView(pod)) this.dispensable.add(pod.uid);
    if (!map?.round || before?.round) return;
    const { reason, donors, receivers } = map.round;
    world.note(`round for ${reason}`);
    if (reason !== 'Unserved' && Object.keys(donors).length > Math.max(1, world.shards.length / 4))
      this.report('Bounded evictions', `a round has the donors ${Object.keys(donors)}`);
    if (receivers.some((name) => name in donors)) this.report('Bounded evictions', 'a shard both gains and loses');
    for (const namespace of Object.keys(map.round.records)) this.onRelabelling(namespace);
    if (!before) return;
    if (--this.roundsLeft < 0) this.report('Bounded evictions', `nothing has called for this round for ${reason}`);
  }

  onEviction(pod: Pod): void {
    this.evicted.push(pod);
    const isSound = pod.proxy?.sidecar.holdsShard && this.hasCurrentView(pod) && !this.dispensable.has(pod.uid);
    if (isSound && !this.arePodsDisturbed) this.report('Bounded evictions', `${pod.name} is evicted for nothing`);
  }

  onWrite({ pod }: Controller, unit: string): void {
    const writers = this.writers.get(unit) ?? [];
    const last = writers.at(-1);
    if (last !== pod && writers.includes(pod) && !this.world.rerooted.has(unit))
      this.report('One writer', `${pod.name} writes in ${unit} again, after ${last!.name}`);
    if (last !== pod) this.writers.set(unit, [...writers, pod]);
    if (![...this.holders.values()].includes(pod.uid))
      this.report('One writer', `${pod.name} writes in ${unit}, and holds no shard`);
    for (const other of this.world.settings.auditsObjects ? [] : this.world.running) {
      const { process, sidecar, view } = other.proxy ?? {};
      if (other !== pod && process?.isAlive && (view as NamespaceView)?.owns(unit) && sidecar!.holdsShard)
        this.report('One writer', `${pod.name} writes in ${unit}, as ${other.name} may`);
    }
    if (this.isOriginalWorking) this.report('Never beside the original', `${pod.name} writes in ${unit}`);
  }

  onRefusal(pod: Pod, unit: string, reason: RefusalReason): void {
    const isExcused =
      reason.endsWith('NotOwned') || reason === 'OwnersTooDeep' ? this.world.rerooted.has(unit) : this.arePodsDisturbed;
    if (pod.controller?.shown.has(unit) && !isExcused)
      this.report('An ordinary life', `a write of ${pod.name} in ${unit} is refused: ${reason}`);
  }

  onForgotten({ pod }: Controller, resource: string, object: any): void {
    if (!this.world.exists(resource, object)) return;
    this.report('No lies', `${pod.name} is told that ${keyOf(object.metadata)} is gone`);
  }

  onReconcile(controller: Controller): void {
    const { world } = this;
    const { pod, informers } = controller;
    const own = this.unitsOf(controller);
    if (own.size > 0 && this.isOriginalWorking) this.report('Never beside the original', `${pod.name} is at work`);
    const { auditsObjects } = world.settings;
    for (const { resource, objects, version } of auditsObjects ? informers.slice(1) : informers.slice(0, -1)) {
      // A child that the controller does not see, it makes again.
      const isDue = (object: any) =>
        own.has(auditsObjects ? object.createdBy && object.ownerUid : object.metadata.namespace);
      const isMissed = ({ metadata: { uid, resourceVersion } }) =>
        Number(resourceVersion) <= Number(version) && !objects.has(uid);
      const missed = world.objects(resource).filter(isDue).find(isMissed);
      if (missed) this.report('An ordinary life', `${pod.name} was never shown ${keyOf(missed.metadata)}`);
    }
    // One that does not elect cannot be told to stop.
    if (!world.elects && (this.arePodsDisturbed || this.cutOff.has(pod))) return;
    for (const running of world.running) {
      const { controller: other, name } = running;
      if (other === controller || !other?.isWorking || this.cutOff.has(running)) continue;
      const shared = [...this.unitsOf(other)].find((one) => own.has(one) && !world.rerooted.has(one));
      if (shared) this.report('One worker', `${pod.name} and ${name} both work in ${shared}`);
    }
  }

  onRetired(pod: Pod): void {
    if (!this.world.elects && this.arePodsDisturbed) this.cutOff.add(pod);
  }

  onOriginalStart(): void {
    const working = this.world.originals.filter(({ isWorking }) => isWorking);
    if (working.length > 1) this.report('One worker', `${working.length} unsharded replicas work at once`);
  }

  /** The Deployment may now delete another pod for it. */
  onReady({ name, controller, proxy }: Pod): void {
    if (
      controller &&
      !controller.hasBooted &&
      !proxy!.sidecar.holdsShard &&
      this.world.follows &&
      !this.arePodsDisturbed
    )
      this.report('Green means served', `${name} is ready before its controller has made a request`);
  }

  /** Call it every few seconds. */
  checkStatus(): void {
    const { world } = this;
    const now = world.clock.now();
    const isGreen = ['Ready', 'ShardsAvailable', 'Converged'].every((type) => world.condition(type)?.status === 'True');
    const isExcused = !world.leader || now < this.leaderDisturbedUntil || this.arePodsDisturbed;
    const [namespace] = isGreen && !isExcused ? unserved(world) : [];
    if (namespace === undefined) this.wasTruthfulAt = now;
    else if (now - this.wasTruthfulAt > NOTICE_MS) this.report('Green means served', `nobody serves ${namespace}`);
  }

  private onRelabelling(namespace: string): void {
    const { clock, leader, store } = this.world;
    const { generation } = store.get('controllerrings', { name: RING }).metadata;
    const [now, last] = [clock.now(), this.relabelled.get(namespace)];
    const isRemembered =
      last && last.leader === leader && last.generation === generation && last.at > this.leaderDisturbedUntil;
    if (isRemembered && now - last.at < BETWEEN_MOVES_MS)
      this.report('No tenant stalls another', `the labels of ${namespace} restart shards twice in ${now - last.at} ms`);
    this.relabelled.set(namespace, { at: now, leader, generation });
  }

  private get arePodsDisturbed(): boolean {
    return this.world.clock.now() < this.podsDisturbedUntil;
  }

  private get isOriginalWorking(): boolean {
    return this.world.originals.some(({ isWorking }) => isWorking);
  }

  /** A pod that has no view yet will take the current one. */
  private hasCurrentView({ journal }: Pod): boolean {
    const [view] = journal.flatMap((entry) => ('view' in entry ? entry.view : []));
    if (!view) return true;
    const { revision } = JSON.parse(Object.values(view.data).join()).shards[view.shard];
    return revision === this.world.map?.shards[view.shard]?.revision;
  }

  /** Where it has main objects that still exist. */
  private unitsOf({ informers }: Controller): Set<string> {
    const found = new Set<string>();
    for (const { resource, objects } of informers.slice(0, -1)) {
      for (const object of objects.values()) {
        const unit = this.world.unitOf(object);
        if (!found.has(unit) && this.world.exists(resource, object)) found.add(unit);
      }
    }
    return found;
  }
}
