import { RING_LABEL } from '../../src/api/labels';
import { heldSpec, releasedSpec } from '../../src/kube/lease';
import { EventStream, Process } from './cluster/process';
import { CHAIN, LEASE_NAMESPACE, RING, SHARD_USER, assignmentIn } from './names';
import { isMain } from './workload';
import type { World } from './world';

export const SHARD_LEASE_MS = 6000;
const RENEW_EVERY_MS = 2000;
const RENEW_DEADLINE_MS = 4000;

/**
 * One process of any controller that keeps to the protocol. It is as busy as one can be: it counts as reconciling an
 * object from when its cache has it until the end of a reconcile that began just before the cache lost it or showed its
 * drain.
 */
export class Shard {
  readonly process: Process;
  /** One for each main resource, so they lag apart. */
  readonly watches: EventStream[];
  /** What it counts as reconciling, by uid. */
  readonly busyWith = new Map<string, any>();
  isWorking = false;
  /** Its renewals fail, and it works until it notices. */
  isCutOff = false;
  private cancelDeadline = () => {};
  private readonly cache = new Map<string, any>();
  private readonly running = new Set<string>();
  private readonly ref: { namespace: string; name: string };

  constructor(
    private readonly world: World,
    readonly name: string,
  ) {
    this.process = new Process(world.clock);
    this.ref = { namespace: LEASE_NAMESPACE, name };
    const lagMs = () => world.random.between(1, world.settings.cacheLagMs);
    this.watches = [new EventStream(this.process, lagMs), new EventStream(this.process, lagMs)];
  }

  async run(): Promise<void> {
    const { network, store, workload } = this.world;
    await this.acquire();
    this.isWorking = true;
    void this.keepRenewing();

    await this.process.sleep(network.latencyMs());
    for (const object of workload.objects.values()) this.onChange(object, undefined);
    const listener = ({ resource, current, previous }: any) => {
      if (!this.process.isAlive) store.listeners.delete(listener);
      else if (CHAIN.includes(resource)) this.onChange(current, previous);
    };
    store.listeners.add(listener);
  }

  kill(): void {
    this.process.isAlive = this.isWorking = false;
    this.busyWith.clear();
    this.world.log?.(`${this.name} stops`);
  }

  /** Stops its work first, then releases the Lease. */
  leave(): void {
    const { clock, network, store } = this.world;
    const { lease } = this;
    this.kill();
    if (lease?.spec.holderIdentity !== this.name || network.isDown) return;
    store.replace('leases', { ...lease, spec: releasedSpec(lease.spec, clock.date()) });
  }

  private get lease(): any {
    return this.world.store.get('leases', this.ref);
  }

  private async acquire(): Promise<void> {
    const { clock, network, random } = this.world;
    let seen: { renewTime: string; at: number } | undefined;
    for (;;) {
      const { holderIdentity, renewTime, leaseDurationSeconds } = this.lease?.spec ?? {};
      if (renewTime !== seen?.renewTime || !seen) seen = { renewTime, at: clock.now() };
      const isHeld =
        holderIdentity && holderIdentity !== this.name && clock.now() - seen.at < leaseDurationSeconds * 1000;
      if (!isHeld && !network.isDown) return this.hold();
      if (isHeld) this.world.note('restart kept waiting');
      await this.process.sleep(random.between(100, 2000));
    }
  }

  private async keepRenewing(): Promise<void> {
    for (;;) {
      await this.process.sleep(RENEW_EVERY_MS);
      if (this.isCutOff || this.world.network.isDown) continue;
      if (this.lease && this.lease.spec.holderIdentity !== this.name) this.kill();
      else this.hold();
    }
  }

  private hold(): void {
    const { clock, store } = this.world;
    const { lease } = this;
    const spec = heldSpec(lease?.spec, this.name, SHARD_LEASE_MS / 1000, clock.date());
    if (lease) store.replace('leases', { ...lease, spec });
    else store.create('leases', { metadata: { ...this.ref, labels: { [RING_LABEL]: RING } }, spec });
    this.cancelDeadline();
    this.cancelDeadline = this.process.after(RENEW_DEADLINE_MS, () => this.kill());
  }

  private onChange(current: any, previous: any): void {
    const mine = assignmentIn(current).shard === this.name ? current : undefined;
    if (!mine && assignmentIn(previous).shard !== this.name) return;
    const { uid } = (current ?? previous).metadata;
    const facts = this.world.workload.factsOf(current ?? previous);
    const depth = CHAIN.indexOf(facts.resource);
    if (!current && facts.owner) this.watches[depth - 1].deliver(() => this.enqueue(facts.owner!));
    if (!isMain(facts)) return;
    this.watches[depth].deliver(() => {
      if (mine) this.cache.set(uid, mine);
      else this.cache.delete(uid);
      this.enqueue(uid);
    });
  }

  private enqueue(uid: string): void {
    if (this.running.has(uid)) return;
    this.running.add(uid);
    void this.work(uid);
  }

  private async work(uid: string): Promise<void> {
    const { auditor, provisos, neverAcknowledged, workload } = this.world;
    while (this.process.isAlive) {
      const object = this.cache.get(uid);
      const { draining } = assignmentIn(object);
      const isActive = object && !draining && provisos.mayWorkOn(object);
      if (isActive) {
        this.busyWith.set(uid, object);
        auditor.onReconcile(this, object);
      }
      const subject = this.busyWith.get(uid);
      const succeeded = !subject || (await this.reconcile(subject));
      if (!isActive) this.busyWith.delete(uid);
      if (object !== this.cache.get(uid) || (isActive && !succeeded)) continue;
      if (!draining || neverAcknowledged.has(uid) || !this.process.isAlive) break;
      // One acknowledges as the reference's library does, and the others as ours.
      await workload.dropLabels(object, SHARD_USER, false, this.name === 'shard-c' ? 'version' : 'labels');
      // If the object has changed, the watch will say how. Otherwise the write was lost, or is yet to land.
      if (workload.objects.get(uid) === object) await this.process.sleep(200);
      else if (object === this.cache.get(uid)) break;
    }
    this.running.delete(uid);
  }

  private async reconcile(object: any): Promise<boolean> {
    const { provisos, random, settings, workload, isInjectingFaults } = this.world;
    const lacksChild = () => provisos.mayWorkOn(object) && !workload.childOf(object);
    await this.process.sleep(random.between(1, settings.reconcileMs));
    if (!lacksChild()) return true;
    const copiesLabels = isInjectingFaults && settings.faults.includes('copied labels');
    await workload.create(object.metadata.namespace, SHARD_USER, object, copiesLabels ? object.metadata.labels : {});
    return !lacksChild();
  }
}
