import { HashRing } from '../../src/placement/hash-ring';
import { EPOCH } from '../support/virtual-clock';
import { RING, TENANT_LABEL, assignmentIn } from './names';
import { SHARD_LEASE_MS, type Shard } from './shard';
import { isMain } from './workload';
import type { World } from './world';

/** The four promises, and two more things that every run has to show. */
export type Rule =
  | 'One owner'
  | 'One namespace, one shard'
  | 'Children first'
  | 'No orphans'
  /** With a leader that nothing disturbs, a Lease is taken from its shard soon after twice its duration. */
  | 'Timely failover'
  /** The sharder throws nothing but the failures that were injected, and ends when it is told to. */
  | 'No crash';

export interface Violation {
  readonly rule: Rule;
  readonly detail: string;
}

/** The leader tells time by its own renewals, 2 s apart, and needs two rounds of writes. */
const FAILOVER_SLACK_MS = 7000;

/** Judges by what is stored and by what the shards do, and knows nothing of the sharder's insides. */
export class Auditor {
  /** The first of each rule. */
  readonly violations: Violation[] = [];
  private disturbedUntil = 0;

  constructor(private readonly world: World) {}

  /** The leader cannot be expected to time Leases until then. */
  leaderIsDisturbedFor(ms: number): void {
    this.disturbedUntil = Math.max(this.disturbedUntil, this.world.clock.now() + ms);
  }

  onReconcile(shard: Shard, object: any): void {
    const { provisos, shards, workload } = this.world;
    const { namespace, name, uid } = object.metadata;
    for (const other of shards.values()) {
      if (other === shard) continue;
      for (const theirs of other.busyWith.values()) {
        if (theirs.metadata.namespace !== namespace || !provisos.mayWorkOn(theirs)) continue;
        const detail = `${shard.name} reconciles ${name} while ${other.name} reconciles ${theirs.metadata.name}`;
        if (theirs.metadata.uid === uid) this.report('One owner', detail);
        if (![theirs, object].some((one) => workload.wasUnchecked(one)))
          this.report('One namespace, one shard', detail);
      }
    }
  }

  /** An owner or a child counts if the sharder could have known of it: it has had its label since it was listed. */
  onSharderWrite(object: any, listedAt: Record<string, number>): void {
    const { workload } = this.world;
    const { name } = object.metadata;
    const { shard, draining } = assignmentIn(object);
    if (shard === undefined) return;
    const { owner, isUnchecked, labelledAt } = workload.factsOf(object);
    // A drain that is called off gives the shard nothing that it did not have.
    if (!draining && labelledAt < Number(object.metadata.resourceVersion)) return;
    const relative = draining ? workload.objects.get(owner!) : workload.childOf(object);
    const facts = relative && workload.factsOf(relative);
    if (!facts || facts.isUnchecked || facts.labelledAt > listedAt[facts.resource]) return;
    const isTogether = assignmentIn(relative).shard === shard;
    if (draining && isTogether && !isUnchecked) {
      this.report('Children first', `${name} is drained while ${shard} has its owner ${relative.metadata.name}`);
    } else if (!draining && !isTogether) {
      this.report('Children first', `${shard} gets ${name} before its child ${relative.metadata.name}`);
    }
  }

  checkLeases(): void {
    const { clock, store, shards } = this.world;
    for (const { metadata, spec } of store.list('leases')) {
      if (!shards.has(metadata.name) || spec.holderIdentity !== metadata.name) continue;
      const waitedMs = clock.now() - Math.max(Date.parse(spec.renewTime) - EPOCH, this.disturbedUntil);
      if (waitedMs > 2 * SHARD_LEASE_MS + FAILOVER_SLACK_MS) {
        this.report('Timely failover', `${metadata.name} still has its Lease after ${waitedMs} ms`);
      }
    }
  }

  /** What keeps the ring from being at rest, if anything. */
  unrest(): string | undefined {
    const { store, neverAcknowledged, workload } = this.world;
    const { conditions = [] } = store.get('controllerrings', { name: RING }).status ?? {};
    const { status, reason, message } = conditions.find(({ type }) => type === 'Converged') ?? {};
    // An object that is never acknowledged may keep itself or its namespace where it is, if the ring says so.
    const isNamed = ({ metadata }) => reason === 'DrainNotAcknowledged' && message.includes(`/${metadata.name}.`);
    const stuck = [...neverAcknowledged].map((uid) => workload.objects.get(uid)).find((one) => one && isNamed(one));
    for (const namespace of store.list('namespaces')) {
      const problem = this.unrestIn(namespace, stuck);
      if (problem) return problem;
    }
    // Whether a drained shard may keep a namespace has been judged above.
    return status === 'True' || reason === 'DrainBlocked' || stuck ? undefined : `the ring says ${reason}: ${message}`;
  }

  report(rule: Rule, detail: string): void {
    if (this.violations.some((violation) => violation.rule === rule)) return;
    this.world.log?.(`BROKEN: ${rule}: ${detail}`);
    this.violations.push({ rule, detail });
  }

  private unrestIn(namespace: any, stuck: any): string | undefined {
    const { shards, workload } = this.world;
    const { name } = namespace.metadata;
    const { shard, draining } = assignmentIn(namespace);
    const home = shards.get(shard!);
    if (namespace.metadata.labels[TENANT_LABEL] !== 'true') {
      const labelled = [namespace, ...workload.in(name)].find(
        (one) => assignmentIn(one).shard || assignmentIn(one).draining,
      );
      return labelled && stuck?.metadata.namespace !== name ? `${labelled.metadata.name} was not released` : undefined;
    }
    if (draining) return `${name} is in transit`;
    if (!home?.isWorking) return `${name} is on ${shard ?? 'no shard'}, which is not running`;

    const wanted = this.wantedShardsOf(namespace);
    const mayStay = stuck?.metadata.namespace === name;
    if (wanted.length > 0 && !wanted.includes(shard!) && !mayStay) return `${name} has not moved to ${wanted}`;
    for (const object of workload.in(name)) {
      const labels = assignmentIn(object);
      if (object === stuck && labels.shard !== shard) continue;
      if (labels.shard !== shard || labels.draining) return `${object.metadata.name} is not at rest on ${shard}`;
      if (isMain(workload.factsOf(object)) && !home.busyWith.has(object.metadata.uid)) {
        return `${shard} does not reconcile ${object.metadata.name}`;
      }
    }
    return undefined;
  }

  private wantedShardsOf(namespace: any): string[] {
    const { shards, settings, steering, hash } = this.world;
    const working = [...shards.keys()].filter((shard) => shards.get(shard)!.isWorking);
    const allowed = steering.shardsFor(namespace, working);
    if (settings.placement === 'Balanced' || allowed.length === 0) return allowed;
    this.hashRings[allowed.join()] ??= new HashRing(allowed, hash);
    return [this.hashRings[allowed.join()].shardFor(namespace.metadata.name)!];
  }

  private readonly hashRings: Record<string, HashRing> = {};
}
