/**
 * A controller that knows nothing of sharding. Like the ReplicaSet controller, it gives each owner a child with a
 * generated name if its cache shows none, and then waits to see that child.
 */
import { heldSpec } from '../../../src/kube/lease';
import { Process } from '../cluster/process';
import { refusal } from '../cluster/store';
import { CHAIN } from '../names';
import { isCommon, ownedBy } from './by-object';
import { ModelInformer } from './informer';
import type { Pod } from './pod';
import type { Proxy } from './proxy';
import type { SidecarWorld } from './world';

export const ELECTION_LEASE = { namespace: 'kube-system', name: 'stock-controller' };
/** client-go's defaults. */
export const ELECTION = { durationSeconds: 15, renewDeadlineMs: 10_000, retryMs: 2000 };
const RESYNC_MS = 2000;

export class Controller {
  readonly process: Process;
  /** Owners first. */
  readonly informers: readonly ModelInformer[];
  /** The namespaces of which it has been shown an object, or the uids: see `unitOf`. */
  readonly shown = new Set<string>();
  hasBooted = false;
  /** By the owner's uid: the child that was asked for, once the API server has answered. */
  private readonly expected = new Map<string, any>();
  private renewedAt: number | undefined;
  private observed: { spec: string; at: number } | undefined;
  private isQueued = false;

  constructor(
    private readonly world: SidecarWorld,
    readonly pod: Pod,
  ) {
    this.process = new Process(world.clock);
    this.informers = CHAIN.map((resource) => new ModelInformer(world, this, resource));
  }

  /** It runs, believes that it leads, and has filled its caches. */
  get isWorking(): boolean {
    const { process, informers, renewedAt = -Infinity } = this;
    const leads = this.world.settings.election === 'none' || process.now() - renewedAt < ELECTION.renewDeadlineMs;
    return (
      process.isAlive && process.frozenUntil <= process.now() && leads && informers.every(({ isSynced }) => isSynced)
    );
  }

  start(): void {
    const { election } = this.world.settings;
    const { bootMs = 0, exits } = this.pod.release;
    this.process.after(bootMs, () => {
      this.hasBooted = true;
      if (election !== 'before informers') this.startInformers();
      if (election !== 'none') void this.elect();
      if (exits === 'after one request') this.process.after(5, () => this.pod.endController());
      this.resync();
    });
  }

  call<T>(serve: (proxy: Proxy, closed: AbortSignal) => T | Promise<T>): Promise<T> {
    const proxy = this.pod.proxy!;
    return proxy.call(this.process, (closed) => serve(proxy, closed));
  }

  enqueue(): void {
    if (this.isQueued) return;
    this.isQueued = true;
    this.process.after(1, () => {
      this.isQueued = false;
      this.reconcileAll();
    });
  }

  /** As an update of its status would. */
  touch(resource: string, object: any): void {
    const { store, clock } = this.world;
    const patch = () => {
      if (!this.world.exists(resource, object)) throw refusal(404, 'NotFound');
      return store.patch(resource, object.metadata, { touchedAt: clock.now() });
    };
    this.write('patch', resource, object, object, patch).catch(() => undefined);
  }

  private startInformers(): void {
    if (this.pod.release.isIdle) return;
    for (const informer of this.informers) void informer.run();
  }

  /** It exits when it cannot renew in time. */
  private async elect(): Promise<void> {
    const { process, pod } = this;
    for (;;) {
      const sentAt = process.now();
      const hasRenewed = await this.renew().catch(() => false);
      if (process.now() - (this.renewedAt ?? Infinity) >= ELECTION.renewDeadlineMs) return pod.endController();
      if (hasRenewed && this.renewedAt === undefined && this.world.settings.election === 'before informers') {
        this.startInformers();
      }
      if (hasRenewed) this.renewedAt = sentAt;
      await process.sleep(ELECTION.retryMs);
    }
  }

  /** As client-go does it. Another holder's Lease has expired once it has not changed for its duration. */
  private async renew(): Promise<boolean> {
    const { process, pod } = this;
    const lease = await this.call((proxy, closed) => proxy.readLease(ELECTION_LEASE, closed));
    const { holderIdentity, leaseDurationSeconds = 0 } = lease?.spec ?? {};
    const seen = JSON.stringify(lease?.spec);
    if (!this.observed || seen !== this.observed.spec) this.observed = { spec: seen, at: process.now() };
    const isCurrent = process.now() - this.observed!.at < leaseDurationSeconds * 1000;
    if (holderIdentity && holderIdentity !== pod.uid && isCurrent) return false;
    const spec = heldSpec(lease?.spec, pod.uid, ELECTION.durationSeconds, process.date());
    const write = {
      verb: lease ? 'update' : 'create',
      resourceVersion: lease?.metadata.resourceVersion,
      spec,
    } as const;
    await this.call((proxy) => proxy.writeLease(ELECTION_LEASE, write));
    return true;
  }

  private resync(): void {
    const { random } = this.world;
    this.reconcileAll();
    const { objects, resource } = random.pick(this.informers);
    if (this.isWorking && objects.size > 0) this.touch(resource, random.pick([...objects.values()]));
    this.process.after(RESYNC_MS, () => this.resync());
  }

  private reconcileAll(): void {
    if (!this.isWorking) return;
    if (this.pod.release.exits) return this.pod.endController();
    this.world.auditor.onReconcile(this);
    for (const [depth, { objects, resource }] of this.informers.slice(0, -1).entries()) {
      const below = this.informers[depth + 1];
      const withChild = new Set([...below.objects.values()].map(({ ownerUid }) => ownerUid));
      for (const [uid, owner] of objects) {
        const { metadata } = this.expected.get(uid) ?? {};
        if (metadata && (below.seen.has(metadata.uid) || below.listedAt >= Number(metadata.resourceVersion))) {
          this.expected.delete(uid);
        }
        if (!withChild.has(uid) && !this.expected.has(uid)) void this.createChild(resource, owner, below.resource);
      }
    }
  }

  private async createChild(ownerResource: string, owner: any, resource: string): Promise<void> {
    const { world, pod, expected } = this;
    const { namespace, uid } = owner.metadata;
    const metadata = { namespace, generateName: `${resource}-`, ownerReferences: ownedBy(ownerResource, owner) };
    const create = () => {
      if (!world.exists(ownerResource, owner)) throw refusal(404, 'NotFound');
      if (world.rerooted.has(uid)) world.rerooted.add(world.nextUid(metadata));
      return world.store.create(resource, { metadata, ownerUid: uid, createdBy: pod.name });
    };
    expected.set(uid, undefined);
    try {
      expected.set(uid, await this.write('create', resource, { metadata }, owner, create));
    } catch (error: any) {
      // If its connection broke, the child may yet be stored. It finds that out, as by a read past its cache.
      await this.process.sleep(error.message === 'connection reset' ? world.settings.quietMs : 500);
      const [child] = world.childrenOf(ownerResource, owner);
      if (child) expected.set(uid, child);
      else expected.delete(uid);
    }
  }

  /** It does not look again whether it still leads. */
  private async write<T>(
    verb: 'create' | 'patch',
    resource: string,
    object: any,
    subject: any,
    commit: () => T,
  ): Promise<T> {
    const { auditor, random, settings } = this.world;
    await this.process.sleep(random.between(1, settings.reconcileMs));
    return this.call((proxy) =>
      proxy.write(verb, resource, object, subject, () => {
        const result = commit();
        if (verb === 'create' || !isCommon(this.world, resource, object, proxy.view))
          auditor.onWrite(this, this.world.unitOf(subject));
        return result;
      }),
    );
  }
}
