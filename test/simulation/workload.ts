import { isDeepStrictEqual } from 'node:util';
import { apiVersionOf } from '../../src/kube/resource';
import { admit } from './cluster/admission';
import { CHAIN, KINDS, assignmentIn } from './names';
import type { World } from './world';

/** What the simulation knows of an App, a Secret or a ConfigMap, beyond what is stored. */
export interface Facts {
  readonly resource: string;
  /** The uid of its owner. */
  readonly owner: string | undefined;
  /** The version at which its shard label last changed. */
  labelledAt: number;
  /** It still has a label that it came with while the webhook was down, or such a stray made it for another shard. */
  isUnchecked: boolean;
  /** The version at which the sharder replaced such a label. */
  checkedAt: number;
  /** How long a shard may work on it after it is deleted. */
  graceMs: number;
}

export const isMain = ({ resource }: Facts) => resource !== CHAIN.at(-1);

/** The ring's objects, and the writes that users and shards make to them. Those go through admission. */
export class Workload {
  /** By uid. */
  readonly objects = new Map<string, any>();
  private readonly facts = new Map<string, Facts>();
  /** Of the object that is being stored. */
  private pending?: Facts;
  /** By the owner's uid: the uids of all that it has ever owned. */
  private readonly children = new Map<string, string[]>();
  private created = 0;

  constructor(private readonly world: World) {
    world.store.listeners.add(({ resource, current, previous, version }) => {
      const { uid, namespace } = (current ?? previous).metadata;
      if (!CHAIN.includes(resource) || (!this.facts.has(uid) && !this.pending)) return;
      if (!previous) {
        this.facts.set(uid, this.pending!);
        const { owner } = this.pending!;
        if (owner) this.children.set(owner, [...(this.children.get(owner) ?? []), uid]);
      }
      if (current) this.objects.set(uid, current);
      else this.objects.delete(uid);
      if (current && (!previous || assignmentIn(current).shard !== assignmentIn(previous).shard)) {
        this.facts.get(uid)!.labelledAt = version;
      }
      if (!current || !previous) this.collectGarbageIn(namespace);
    });
  }

  factsOf(object: any): Facts {
    return this.facts.get(object.metadata.uid)!;
  }

  /** Whether this version of the object had a label that admission had not checked. */
  wasUnchecked(object: any): boolean {
    const { isUnchecked, checkedAt } = this.factsOf(object);
    return isUnchecked || Number(object.metadata.resourceVersion) < checkedAt;
  }

  in(namespace: string): any[] {
    return [...this.objects.values()].filter(({ metadata }) => metadata.namespace === namespace);
  }

  childOf({ metadata: { uid } }: any): any {
    return this.children
      .get(uid)
      ?.map((child) => this.objects.get(child))
      .find(Boolean);
  }

  delete(object: any): void {
    this.world.store.delete(this.factsOf(object).resource, object.metadata);
  }

  /** Creates an App, or the one child of `owner`. */
  async create(namespace: string, username: string, owner?: any, labels = {}): Promise<void> {
    const { world } = this;
    const { clock, provisos, store } = world;
    const ownerFacts = owner && this.factsOf(owner);
    const resource = CHAIN[CHAIN.indexOf(ownerFacts?.resource) + 1];
    const ownerKind = owner && KINDS[ownerFacts.resource];
    const ownerReferences = owner && [
      {
        ...ownerKind,
        apiVersion: apiVersionOf({ ...ownerKind, version: 'v1' }),
        name: owner.metadata.name,
        uid: owner.metadata.uid,
        controller: true,
      },
    ];
    const metadata = {
      namespace,
      name: `${KINDS[resource].kind.toLowerCase()}-${++this.created}`,
      labels,
      ownerReferences,
    };
    const admitted = await admit(world, resource, username, { metadata });
    const admittedAt = clock.now();

    await this.commit(provisos.latestCreateMs, () => {
      if (!store.get('namespaces', { name: namespace })) return;
      if (owner && (!provisos.mayWorkOn(owner) || this.childOf(owner))) return;
      const object = { metadata: { ...metadata, labels: admitted.labels } };
      const { shard } = assignmentIn(object);
      const madeByStray = !!owner && this.wasUnchecked(owner) && assignmentIn(owner).shard !== shard;
      const isUnchecked = shard !== undefined && (!admitted.wasChecked || madeByStray);
      if (isUnchecked) world.note('label that was not checked');
      const graceMs = provisos.graceMs(namespace, admittedAt, owner);
      this.pending = { resource, owner: owner?.metadata.uid, labelledAt: 0, checkedAt: 0, isUnchecked, graceMs };
      store.create(resource, object);
      this.pending = undefined;
    });
  }

  /** An acknowledgement and a careless replace are the same request, but for who sends it. */
  async dropLabels(object: any, username: string, mustBeChecked: boolean, ifUnchanged = 'version'): Promise<void> {
    const { world } = this;
    const { resource } = this.factsOf(object);
    const bare = { metadata: { ...object.metadata, labels: {} } };
    const { labels, wasChecked } = await admit(world, resource, username, bare, object);
    if (mustBeChecked && !wasChecked) return;
    await this.commit(world.settings.quietMs, () => {
      const stored = this.objects.get(object.metadata.uid);
      const hasSameLabels = isDeepStrictEqual(stored?.metadata.labels, object.metadata.labels);
      if (ifUnchanged === 'labels' ? hasSameLabels : stored === object)
        world.store.replace(resource, { metadata: { ...stored.metadata, labels } });
    });
  }

  /** @param listedAt - for each resource, the version at which the sharder had listed it in that namespace */
  onSharderPatch(resource: string, object: any, listedAt: Record<string, number>): void {
    if (!CHAIN.includes(resource)) return;
    const { auditor, provisos } = this.world;
    const facts = this.factsOf(object);
    if (!assignmentIn(object).draining) {
      if (facts.isUnchecked) facts.checkedAt = Number(object.metadata.resourceVersion);
      Object.assign(facts, { isUnchecked: false, graceMs: provisos.graceMs(object.metadata.namespace, Infinity) });
    }
    auditor.onSharderWrite(object, listedAt);
  }

  /** Resolves when the sender hears of the write, or gives up on it. */
  private commit(latestMs: number, write: () => void): Promise<void> {
    const { clock, network } = this.world;
    const { delayMs, isAnswered } = network.outbound(true, latestMs);
    clock.after(delayMs, () => !network.isDown && write());
    return clock.sleep((isAnswered ? delayMs : 0) + network.latencyMs());
  }

  private collectGarbageIn(namespace: string): void {
    const { clock, random } = this.world;
    const isOrphan = (object: any) => !!this.factsOf(object).owner && !this.objects.has(this.factsOf(object).owner!);
    const orphans = () => this.in(namespace).filter(isOrphan);
    if (orphans().length === 0) return;
    clock.after(random.between(1, random.pick([50, 2000])), () => orphans().forEach((orphan) => this.delete(orphan)));
  }
}
