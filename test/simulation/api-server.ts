import type { Assignment } from '../../src/api/labels';
import type { LeaseRecord } from '../../src/membership/lease-state';
import type { ListedObject } from '../../src/sharder/namespaces/step';
import type { Process, Steps } from './clock';
import type { World } from './world';

export const APPS = { kind: 'app', main: true, generation: 0 };
export const SECRETS = { kind: 'secret', main: true, generation: 1 };
export const CONFIG_MAPS = { kind: 'configmap', main: false, generation: 2 };
export const RESOURCES = [APPS, SECRETS, CONFIG_MAPS];

interface Stored {
  readonly name: string;
  /** The resource version. A write without one is a create. */
  version?: number;
}

export type Namespace = Stored & Assignment;
export type Lease = Stored & LeaseRecord;

export interface RingObject extends Stored, ListedObject {
  readonly resource: typeof APPS;
  readonly namespace: string;
  readonly owner: string | undefined;
  /** When its shard label last changed. */
  readonly assignedAt: number;
  /** It still has a label that it came with while the webhook was down, or such a stray made it for another shard. */
  readonly unvetted: boolean;
  /** How long a shard may work on it after it is deleted. */
  readonly graceMs: number;
}

export type Failure = 'conflict' | 'gone' | 'timeout';
export const failed = (outcome: unknown): outcome is Failure => typeof outcome === 'string';

type Listener<T> = (current: T | undefined, previous: T | undefined) => void;

/** The objects of one kind. Every write is conditional. */
export class Store<T extends Stored> {
  private readonly items = new Map<string, T>();
  private watchers: { process: Process; listener: Listener<T> }[] = [];
  private version = 0;

  get(name: string): T | undefined {
    return this.items.get(name);
  }

  list(matches: (item: T) => boolean = () => true): T[] {
    const found = [];
    for (const item of this.items.values()) if (matches(item)) found.push(item);
    return found;
  }

  /** Keeps the very object, so pass a new one. */
  put(item: T): T | Failure {
    const previous = this.items.get(item.name);
    if (previous?.version !== item.version) return previous ? 'conflict' : 'gone';
    item.version = ++this.version;
    this.items.set(item.name, item);
    this.notify(item, previous);
    return item;
  }

  delete({ name, version }: T): T | Failure {
    const previous = this.items.get(name);
    if (!previous || previous.version !== version) return previous ? 'conflict' : 'gone';
    this.items.delete(name);
    this.notify(undefined, previous);
    return previous;
  }

  /** The listener is called at the commit. It is for a `Watch` to make that late. */
  onChange(process: Process, listener: Listener<T>): void {
    this.watchers = [...this.watchers.filter((watcher) => watcher.process.alive), { process, listener }];
  }

  private notify(current: T | undefined, previous: T | undefined): void {
    for (const { process, listener } of this.watchers) if (process.alive) listener(current, previous);
  }
}

/** The stored state, and the time that it takes to reach it. */
export class ApiServer {
  readonly namespaces = new Store<Namespace>();
  readonly objects = new Store<RingObject>();
  readonly leases = new Store<Lease>();
  /** Until then, requests are slow. */
  slowUntil = 0;
  /** Until then, many writes commit long after they were admitted. */
  lateUntil = 0;

  constructor(private readonly world: World) {}

  readonly latencyMs = (): number => this.world.random.between(1, this.world.clock.now < this.slowUntil ? 150 : 15);

  childrenOf({ uid }: RingObject): RingObject[] {
    return this.objects.list(({ owner }) => owner === uid);
  }

  *read<T>(look: () => T): Steps<T> {
    yield this.latencyMs();
    const seen = look();
    yield this.latencyMs();
    return seen;
  }

  /** Once sent, a write commits even if its sender has died or given up. */
  *write<T>(commit: () => T | Failure, latestMs: number): Steps<T | Failure> {
    const { clock, random } = this.world;
    const late = clock.now < this.lateUntil && random.chance(0.5);
    const delayMs = late ? random.between(latestMs / 4, latestMs - 1) : this.latencyMs();
    let outcome: T | Failure = 'timeout';
    clock.after(delayMs, () => {
      if (late) this.world.note('late commit');
      outcome = commit();
    });
    yield (late && random.chance(0.5) ? 0 : delayMs) + this.latencyMs();
    return outcome;
  }
}
