/** Judges a sidecar ring by the API server's audit log. Each check returns its violations. */
import { shardLabel, webhookConfigurationName } from '../../src/api/labels';
import { ringHolder } from '../../src/api/ring/sidecar';
import { type ObjectRef, type Resource, keyOf } from '../../src/kube/resource';
import type { StoredObject, Write } from '../cluster/audit-log';
import type { Run } from '../cluster/container';

export interface RingUnderAudit {
  readonly ring: string;
  /** Of the controller's pods. */
  readonly namespace: string;
  readonly leaderElectionLease?: ObjectRef;
  /** Those of the ring. */
  readonly resources: readonly Resource[];
  /** Which of a shard's writes have to be in its own namespaces. By default, all. */
  readonly mustOwn?: (write: Write) => boolean;
}

/** A pod of the controller. */
export interface Replica {
  readonly name: string;
  readonly sharded: boolean;
  /** Of the controller's container. */
  readonly runs: readonly Run[];
}

/** A time in which a label or a holder had one value. Both ends include the write that changed it. */
export interface Period {
  readonly value: string | undefined;
  readonly from: number;
  until: number;
}

/** From a Lease's write until a failover that was decided without it is stored, on a busy machine. */
const REACTION_MS = 1000;

const at = (time: number) => new Date(time).toISOString();
const describe = ({ pod, user, verb, resource, namespace, code, receivedAt }: Write) =>
  `${at(receivedAt)} ${pod ?? user}: ${verb} ${resource} in ${namespace ?? 'the cluster'} (${code})`;

/** Not Events, reviews and Leases, which any replica may write. */
const isWork = ({ resource }: Write) => !/^(events|leases|.*reviews)$/.test(resource);

function periodsOf(writes: readonly Write[], resource: string, valueOf: (object: StoredObject) => string | undefined) {
  const version = ({ stored }: Write) => Number(stored!.metadata.resourceVersion);
  const changes = writes.filter((write) => write.resource === resource && write.stored);
  const periods = new Map<string, Period[]>();
  for (const { namespace, stored, receivedAt, answeredAt } of changes.sort((a, b) => version(a) - version(b))) {
    const key = keyOf({ namespace, name: stored!.metadata.name });
    const own = periods.get(key) ?? periods.set(key, []).get(key)!;
    const [last, value] = [own.at(-1), valueOf(stored!)];
    if (last && last.value === value) continue;
    if (last) last.until = answeredAt;
    own.push({ value, from: receivedAt, until: Infinity });
  }
  return periods;
}

/**
 * A patch that its caller cancelled is logged as a 504, and may be stored all the same. If it was not, the sharder sends
 * it again, on the same condition.
 */
function withCancelledPatches(writes: readonly Write[]): Write[] {
  const conditionOf = ({ name, patch }: Write) => `${name}@${patch?.resourceVersion}`;
  const met = new Set(writes.filter(({ stored, patch }) => stored && patch).map(conditionOf));
  return writes.map((write) => {
    const { code, name = '', patch } = write;
    if (code !== 504 || !patch?.resourceVersion || met.has(conditionOf(write))) return write;
    const metadata = { ...patch, name, uid: '', resourceVersion: `${Number(patch.resourceVersion) + 0.5}` };
    return { ...write, stored: { metadata } };
  });
}

const valuesAt = (periods: Period[] | undefined, time: number) =>
  (periods ?? []).filter(({ from, until }) => from <= time && time <= until).map(({ value }) => value);

export class SidecarAudit {
  /** The controllers' writes. */
  readonly work: Write[];
  private readonly owners: Map<string, Period[]>;
  private readonly holders: Map<string, Period[]>;
  private readonly replicas: Map<string | undefined, Replica>;

  constructor(
    private readonly subject: RingUnderAudit,
    private readonly writes: readonly Write[],
    replicas: readonly Replica[],
    private readonly sharderUser: string,
  ) {
    this.replicas = new Map(replicas.map((replica) => [replica.name, replica]));
    this.work = writes.filter((write) => this.replicas.has(write.pod) && isWork(write));
    const shardOf = (stored?: StoredObject) => stored?.metadata.labels?.[shardLabel(subject.ring)];
    // A namespace whose label was removed stays its shard's, until it gets another or is created again.
    const placements = withCancelledPatches(writes).filter(({ verb, stored }) => verb === 'create' || shardOf(stored));
    this.owners = periodsOf(placements, 'namespaces', shardOf);
    this.holders = periodsOf(writes, 'leases', ({ spec }) => spec?.holderIdentity);
  }

  get shardsWork(): Write[] {
    return this.work.filter(({ pod }) => this.replicas.get(pod)!.sharded);
  }

  /** Those that the API server granted. */
  get evictions(): Write[] {
    return this.writes.filter(
      ({ user, subresource, code }) => user === this.sharderUser && subresource === 'eviction' && code < 300,
    );
  }

  /** Each time that a namespace left a shard. `to` is undefined if it was created again. */
  get moves(): { namespace: string; from: string; to?: string; at: number }[] {
    return [...this.owners].flatMap(([namespace, periods]) =>
      periods.flatMap(({ value, until }, index) =>
        value && until < Infinity ? [{ namespace, from: value, to: periods[index + 1].value, at: until }] : [],
      ),
    );
  }

  /** Whether the sharder failed a lost shard over before it could know of the replacement. */
  wasReplacedLate(lost: string, replacement: string): boolean {
    const failedOverAt = Math.min(...this.moves.filter(({ from }) => from === lost).map((move) => move.at));
    return this.firstHeldAt(replacement) > failedOverAt - REACTION_MS;
  }

  /** Each promise, and the ways in which it was broken. */
  verdict(): Record<string, string[]> {
    return {
      "no write into a namespace that is not the shard's": this.foreignWrites(),
      "no write without the shard's Lease": this.writesWithoutLease(),
      'no shard beside an unsharded leader': this.besideTheOriginal(),
      'no namespace moved while its shard held its Lease': this.unsafeMoves(),
      'no namespace moved while its old controller ran': this.twoWorkers(),
      'no object written by the sharder, and no webhook': this.sharderWrites(),
      'no pod evicted twice': this.repeatedEvictions(),
    };
  }

  private foreignWrites(): string[] {
    return this.shardsWork.filter(this.subject.mustOwn ?? (() => true)).flatMap((write) => {
      const owners = valuesAt(this.owners.get(write.namespace ?? ''), write.receivedAt);
      return owners.includes(write.pod) ? [] : [`${describe(write)}, which was on ${owners[0] ?? 'no shard'}`];
    });
  }

  private firstHeldAt(name: string): number {
    const periods = this.holders.get(keyOf({ namespace: this.subject.namespace, name }));
    return periods?.find(({ value }) => value === name)?.from ?? Infinity;
  }

  private holdersOf(name: string, time: number) {
    return valuesAt(this.holders.get(keyOf({ namespace: this.subject.namespace, name })), time);
  }

  private writesWithoutLease(): string[] {
    return this.shardsWork
      .filter(({ pod, receivedAt }) => !this.holdersOf(pod!, receivedAt).includes(pod))
      .map(describe);
  }

  private besideTheOriginal(): string[] {
    const { ring, leaderElectionLease } = this.subject;
    if (!leaderElectionLease) return [];
    const periods = this.holders.get(keyOf(leaderElectionLease));
    const mayWork = ({ pod, receivedAt }: Write) =>
      valuesAt(periods, receivedAt).some((holder) => (holder === ringHolder(ring)) === this.replicas.get(pod)!.sharded);
    return this.work.filter((write) => !mayWork(write)).map(describe);
  }

  private unsafeMoves(): string[] {
    return this.moves
      .filter((move) => move.to && this.holdersOf(move.from, move.at).every((holder) => holder === move.from))
      .map((move) => `${at(move.at)} ${move.namespace} left ${move.from}`);
  }

  /** The process that last wrote for the old shard must have ended, or have been frozen. */
  private twoWorkers(): string[] {
    const { shardsWork } = this;
    return this.moves.flatMap((move) => {
      const last = shardsWork.findLast(({ pod, receivedAt }) => pod === move.from && receivedAt < move.at);
      const run = last && this.replicas.get(move.from)!.runs.findLast(({ startedAt }) => startedAt < last.receivedAt);
      const stoppedAt = run?.frozenAt ?? run?.endedAt ?? Infinity;
      return move.to && run && stoppedAt > move.at ? [`${at(move.at)} ${move.namespace} left ${move.from}`] : [];
    });
  }

  private sharderWrites(): string[] {
    const { ring, resources } = this.subject;
    const sharderNamespace = this.sharderUser.split(':')[2];
    const isObject = (write: Write) =>
      write.subresource !== 'eviction' &&
      write.namespace !== sharderNamespace &&
      resources.some(({ group, resource }) => group === write.group && resource === write.resource);
    const isWebhook = ({ verb, name }: Write) => verb !== 'delete' && name === webhookConfigurationName(ring);
    return this.writes
      .filter((write) => write.user === this.sharderUser && (isObject(write) || isWebhook(write)))
      .map(describe);
  }

  private repeatedEvictions(): string[] {
    const names = this.evictions.map(({ name }) => name!);
    return names.filter((name, index) => names.indexOf(name) < index);
  }
}
