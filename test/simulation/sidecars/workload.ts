/** What Kubernetes' own controllers do with a member's pods. */
import { SIDECAR_RING } from '../../../src/api/shares/leases';
import { LEASE_NAMESPACE, RING } from '../names';
import { Pod } from './pod';
import type { SidecarWorld } from './world';

const SYNC_MS = 400;

/** One pod template. */
export interface Release {
  /** It has no sidecar. */
  readonly isOriginal?: boolean;
  /** When its controller exits, if it is broken. */
  readonly exits?: 'after one request' | 'once it works';
  /** Its controller leads, and watches nothing. */
  readonly isIdle?: boolean;
  /** From the start of the controller's container to its first request. */
  readonly bootMs?: number;
}

export abstract class Workload {
  /** Those that exist, oldest first. */
  readonly pods: Pod[] = [];
  /** Oldest first. */
  readonly releases: Release[] = [];
  release: Release;
  abstract readonly kind: 'Deployment' | 'StatefulSet';

  constructor(
    protected readonly world: SidecarWorld,
    readonly name: string,
  ) {
    this.release = {};
  }

  get replicas(): number {
    return this.world.store.get(this.resource, this.ref).spec.replicas;
  }

  get active(): Pod[] {
    return this.pods.filter(({ isTerminating }) => !isTerminating);
  }

  get isRolledOut(): boolean {
    const { pods, release } = this;
    return pods.length === this.replicas && pods.every((pod) => pod.isAvailable && pod.release === release);
  }

  create(replicas: number, release: Release): void {
    const { store, settings } = this.world;
    const podManagementPolicy = settings.strategy === 'Parallel' ? 'Parallel' : undefined;
    const spec = { replicas, selector: { matchLabels: { app: this.name } }, podManagementPolicy };
    store.create(this.resource, { metadata: this.ref, spec });
    this.roll(release);
    this.keepSyncing();
  }

  scale(replicas: number): void {
    this.world.store.patch(this.resource, this.ref, { spec: { replicas } });
  }

  /** With an earlier release, it is a rollback. */
  roll(release: Release = {}): void {
    this.release = release;
    if (!this.releases.includes(release)) this.releases.push(release);
    const annotations = { [SIDECAR_RING]: release.isOriginal ? null : RING };
    this.world.store.patch(this.resource, this.ref, { spec: { template: { metadata: { annotations } } } });
  }

  protected abstract sync(): void;

  protected addPod(name: string, release: Release, owner: string, labels: object = {}): void {
    const ownerReferences = [{ name: owner, controller: true }];
    const metadata = { name, ownerReferences, labels: { app: this.name, ...labels } };
    this.pods.push(new Pod(this.world, this, release, metadata));
  }

  private keepSyncing(): void {
    this.sync();
    this.world.clock.after(SYNC_MS, () => this.keepSyncing());
  }

  private get resource(): string {
    return `${this.kind.toLowerCase()}s`;
  }

  private get ref() {
    return { namespace: LEASE_NAMESPACE, name: this.name };
  }
}

const sum = (numbers: readonly number[]) => numbers.reduce((total, one) => total + one, 0);

export class Deployment extends Workload {
  readonly kind = 'Deployment';
  /** The replicas of each release's ReplicaSet. */
  private readonly sizes = new Map<Release, number>();
  private scaledTo = 0;
  private created = 0;

  protected sync(): void {
    const { replicas, release, sizes, world } = this;
    if (!sizes.has(release)) sizes.set(release, 0);
    if (replicas !== this.scaledTo) this.resize();
    else if (world.settings.strategy === 'Recreate') this.recreate();
    else this.rollOn();
    this.scaledTo = replicas;
    for (const [one, size] of sizes) this.syncReplicaSet(one, size);
  }

  /** A change of `replicas` comes before any step of a rollout, and so can scale an old ReplicaSet. */
  private resize(): void {
    const { sizes, replicas } = this;
    const active = [...sizes].filter(([, size]) => size > 0).sort(([, a], [, b]) => b - a);
    if (active.length <= 1) return void sizes.set(active[0]?.[0] ?? this.release, replicas);
    const [before, after] = [sum([...sizes.values()]), replicas && replicas + this.world.rollingUpdate.maxSurge];
    for (const [release, size] of active) sizes.set(release, Math.floor((size * after) / before));
    sizes.set(active[0][0], sizes.get(active[0][0])! + after - sum([...sizes.values()]));
  }

  private recreate(): void {
    for (const release of this.sizes.keys()) if (release !== this.release) this.sizes.set(release, 0);
    if (this.pods.every(({ release }) => release === this.release)) this.sizes.set(this.release, this.replicas);
  }

  private rollOn(): void {
    const { sizes, replicas, release } = this;
    const { maxSurge, maxUnavailable } = this.world.rollingUpdate;
    const [total, size] = [sum([...sizes.values()]), sizes.get(release)!];
    const wanted = Math.min(replicas, size + Math.max(0, replicas + maxSurge - total));
    if (wanted !== size) return void sizes.set(release, wanted);

    const available = (of: Release) => this.pods.filter((pod) => pod.release === of && pod.isAvailable).length;
    const shrink = (most: number, spare: (old: Release) => number) => {
      for (const [old, oldSize] of sizes) {
        const count = old === release ? 0 : Math.max(0, Math.min(most, spare(old)));
        sizes.set(old, oldSize - count);
        most -= count;
      }
    };
    const least = replicas - maxUnavailable;
    const room = total - least - (size - available(release));
    if (room <= 0) return;
    shrink(room, (old) => sizes.get(old)! - available(old));
    shrink(sum([...sizes.keys()].map(available)) - least, (old) => sizes.get(old)!);
  }

  /** It deletes pending pods first, then unready ones, then those that have been ready for the shortest time. */
  private syncReplicaSet(release: Release, size: number): void {
    const own = this.active.filter((pod) => pod.release === release);
    const hash = `r${this.releases.indexOf(release)}`;
    const owner = `${this.name}-${hash}`;
    for (let count = own.length; count < size; count++)
      this.addPod(`${owner}-p${this.created++}`, release, owner, { 'pod-template-hash': hash });
    const rank = (pod: Pod) => (pod.isPending ? 2e12 : Math.min(1e12, pod.readySince));
    for (const pod of own.sort((a, b) => rank(a) - rank(b)).slice(size)) pod.terminate();
  }
}

export class StatefulSet extends Workload {
  readonly kind = 'StatefulSet';

  protected sync(): void {
    const { replicas, release, pods } = this;
    const isOrdered = this.world.settings.strategy !== 'Parallel';
    const ordinalOf = ({ name }: Pod) => Number(name.slice(this.name.length + 1));
    const labels = { 'controller-revision-hash': `r${this.releases.indexOf(release)}` };
    for (let ordinal = 0; ordinal < replicas; ordinal++) {
      const pod = pods.find((one) => ordinalOf(one) === ordinal);
      if (!pod) this.addPod(`${this.name}-${ordinal}`, release, this.name, labels);
      if (isOrdered && !pod?.isAvailable) return;
    }
    for (const pod of pods.toSorted((a, b) => ordinalOf(b) - ordinalOf(a))) {
      const isSurplus = ordinalOf(pod) >= replicas;
      if (isSurplus || pod.release !== release) pod.terminate();
      if (isSurplus ? isOrdered : !pod.isAvailable) return;
    }
  }
}
