/** Judges a sidecar ring by the API server's audit log. Each check returns its violations. */
import { webhookConfigurationName } from '../../src/api/labels';
import { ringHolder } from '../../src/api/ring/sidecar';
import { claimName, shardOfLease } from '../../src/api/shares/leases';
import { type ObjectRef, type Resource, keyOf } from '../../src/kube/resource';
import type { Write } from '../cluster/audit-log';
import type { Run } from '../cluster/container';

export interface RingUnderAudit {
  readonly ring: string;
  /** Of the controller's pods. */
  readonly namespace: string;
  readonly leaderElectionLease?: ObjectRef;
  /** The ring does not name it. */
  readonly learnsLease?: boolean;
  /** Those of the ring. */
  readonly resources: readonly Resource[];
  /** Before this, the sharder was another release's, or also served a label ring. */
  readonly since?: number;
  /** Which of a shard's writes have to be in its own namespaces. By default, all. */
  readonly mustOwn?: (write: Write) => boolean;
  /** In a ring by object: the key of the root that such a write is for, which then counts in place of its namespace. */
  readonly unitOf?: (write: Write) => string;
}

/** A pod of the controller. */
export interface Replica {
  readonly name: string;
  readonly uid: string;
  readonly sharded: boolean;
  /** Of the controller's container. */
  readonly runs: readonly Run[];
}

/** A time in which a Lease had one holder. Both ends include the write that changed it. */
export interface Period {
  readonly value: string | undefined;
  readonly from: number;
  until: number;
}

const at = (time: number) => new Date(time).toISOString();
const describe = ({ pod, user, verb, resource, namespace, code, receivedAt }: Write) =>
  `${at(receivedAt)} ${pod ?? user}: ${verb} ${resource} in ${namespace ?? 'the cluster'} (${code})`;

/** Not Events, reviews and Leases, which any replica may write. */
const isWork = ({ resource }: Write) => !/^(events|leases|.*reviews)$/.test(resource);

/** By the key of each Lease. */
function holdersIn(writes: readonly Write[]): Map<string, Period[]> {
  const version = ({ stored }: Write) => Number(stored!.metadata.resourceVersion);
  const changes = writes.filter((write) => write.resource === 'leases' && write.stored);
  const periods = new Map<string, Period[]>();
  for (const { namespace, stored, receivedAt, answeredAt } of changes.sort((a, b) => version(a) - version(b))) {
    const key = keyOf({ namespace, name: stored!.metadata.name });
    const own = periods.get(key) ?? periods.set(key, []).get(key)!;
    const [last, value] = [own.at(-1), stored!.spec?.holderIdentity];
    if (last && last.value === value) continue;
    if (last) last.until = answeredAt;
    own.push({ value, from: receivedAt, until: Infinity });
  }
  return periods;
}

const valuesAt = (periods: Period[] | undefined, time: number) =>
  (periods ?? []).filter(({ from, until }) => from <= time && time <= until).map(({ value }) => value);

/** A write into a namespace, and the one before it there, which was another pod's. */
export interface Succession {
  readonly last: Write;
  readonly next: Write;
}

export class SidecarAudit {
  /** The controllers' writes. */
  readonly work: Write[];
  private readonly holders: Map<string, Period[]>;
  private readonly replicas: Map<string | undefined, Replica>;

  constructor(
    private readonly subject: RingUnderAudit,
    private readonly writes: readonly Write[],
    replicas: readonly Replica[],
    private readonly sharderUser: string,
  ) {
    this.replicas = new Map(replicas.map((replica) => [replica.uid, replica]));
    this.work = writes.filter((write) => this.replicas.has(write.podUid) && isWork(write));
    this.holders = holdersIn(writes);
  }

  get shardsWork(): Write[] {
    return this.work.filter((write) => this.isShards(write));
  }

  /** Those that the API server granted, and the deletions that stand in for them. */
  get evictions(): Write[] {
    const endsPod = ({ verb, resource, subresource }: Write) =>
      resource === 'pods' && (subresource === 'eviction' || verb === 'delete');
    return this.writes.filter((write) => write.user === this.sharderUser && endsPod(write) && write.code < 300);
  }

  /** Each time that a namespace's writer changed. */
  get successions(): Succession[] {
    const lastIn = new Map<string | undefined, Write>();
    return this.work
      .filter(this.subject.mustOwn ?? (() => true))
      .sort((a, b) => a.receivedAt - b.receivedAt)
      .flatMap((next) => {
        const unit = this.subject.unitOf?.(next) ?? next.namespace;
        const last = lastIn.get(unit);
        lastIn.set(unit, next);
        return last && last.podUid !== next.podUid ? { last, next } : [];
      });
  }

  /** The shard that the writer's pod held then. */
  shardOf({ podUid, receivedAt }: Write): string | undefined {
    const prefix = keyOf({ namespace: this.subject.namespace, name: claimName('') });
    const [key] =
      [...this.holders].find(
        ([key, periods]) => key.startsWith(prefix) && valuesAt(periods, receivedAt).includes(podUid),
      ) ?? [];
    return key && shardOfLease(key.split('/')[1]);
  }

  /** Each promise, and the ways in which it was broken. */
  verdict(): Record<string, string[]> {
    return {
      "no write without a shard's Lease": this.shardsWork.filter((write) => !this.shardOf(write)).map(describe),
      'no write into a namespace while its last writer holds a shard': this.twoWriters(),
      "no write into a namespace while its last writer's controller runs": this.twoWorkers(),
      'no shard beside an unsharded leader': this.besideTheOriginal(),
      "no tenant's object, Namespace or webhook written by the sharder": this.sharderWrites(),
    };
  }

  private isShards({ podUid }: Write): boolean {
    return this.replicas.get(podUid)!.sharded;
  }

  private twoWriters(): string[] {
    return this.successions
      .filter(({ last, next }) => this.isShards(next) && this.shardOf({ ...last, receivedAt: next.receivedAt }))
      .map(({ last, next }) => `${describe(next)}, after ${last.pod}`);
  }

  /** The process that wrote last must have ended, or have been frozen. An unsharded one may also have lost its election. */
  private twoWorkers(): string[] {
    return this.successions
      .filter(({ last, next }) => this.isShards(next) && (this.isShards(last) || !this.subject.leaderElectionLease))
      .filter(({ last, next }) => {
        const run = this.replicas.get(last.podUid)!.runs.findLast(({ startedAt }) => startedAt < last.receivedAt);
        return (run?.frozenAt ?? run?.endedAt ?? Infinity) > next.receivedAt;
      })
      .map(({ last, next }) => `${describe(next)}, after ${last.pod}`);
  }

  private besideTheOriginal(): string[] {
    const { ring, leaderElectionLease, learnsLease } = this.subject;
    if (!leaderElectionLease) return [];
    const periods = this.holders.get(keyOf(leaderElectionLease));
    const shards = [...this.replicas.values()].filter(({ sharded }) => sharded);
    // Until the ring has learned a Lease that it does not name, one shard's controller holds that under its own name.
    const allows = (holder = '', write: Write) =>
      this.isShards(write)
        ? holder === ringHolder(ring) || (learnsLease && holder.startsWith(write.pod!))
        : holder !== ringHolder(ring) && !shards.some(({ name }) => holder.startsWith(name));
    const mayWork = (write: Write) => valuesAt(periods, write.receivedAt).some((holder) => allows(holder, write));
    return this.work.filter((write) => !mayWork(write)).map(describe);
  }

  private sharderWrites(): string[] {
    const { ring, resources, namespace } = this.subject;
    const own = [this.sharderUser.split(':')[2], namespace];
    const isObject = (write: Write) =>
      !own.includes(write.namespace ?? '') &&
      resources.some(({ group, resource }) => group === write.group && resource === write.resource);
    const isWebhook = ({ verb, name }: Write) => verb !== 'delete' && name === webhookConfigurationName(ring);
    return this.writes
      .filter((write) => write.user === this.sharderUser && write.receivedAt > (this.subject.since ?? 0))
      .filter((write) => isObject(write) || isWebhook(write) || write.resource === 'namespaces')
      .map(describe);
  }
}
