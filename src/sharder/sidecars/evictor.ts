import { ApiError } from '../../kube/errors';
import { pods } from '../../kube/pods';
import { pathOf } from '../../kube/resource';
import { WorkQueue } from '../../runtime/queue';
import type { Runnable } from '../../runtime/runnable';
import { type Context, warnOnError } from '../context';
import type { ShardingOptions } from '../ring-kind';
import type { Eviction, EvictionReason } from './evictions';

/** As `kubectl drain` does. */
const ASK_AGAIN_MS = 5000;
/** Asks more often while namespaces are unserved. A disruption budget mostly just waits for the donor's new pod. */
const INSIST_AGAIN_MS = 500;
/** How long a budget may keep namespaces unserved. */
const INSIST_AFTER_MS = 60_000;

const PURPOSES: Record<EvictionReason, string> = {
  Unserved: 'as its shard gives up its share',
  Drain: 'as its shard is being drained',
  Pin: 'to move a namespace to its pin',
  Pool: 'to move namespaces to their pool',
  Labels: "as a Namespace's labels have changed",
  Owners: "as an object's root has changed, or its sidecar has restarted",
  Rules: "as the ring's rules on labels have changed",
  Rebalance: 'to give some of its share to other shards',
  NewShare: "to restart it with its shard's new share",
  NoShard: 'as it holds no shard',
};

export interface Refusal {
  readonly shard: string | undefined;
  readonly pod: string;
  readonly why: string;
  readonly since: number;
}

/** Asks the Eviction API for each eviction that is wanted, until the pod is ending or it is no longer wanted. */
export class Evictor implements Runnable {
  /** By the pod's uid. */
  readonly refusals = new Map<string, Refusal>();
  private wanted: ReadonlyMap<string, Eviction> = new Map();
  /** The cache may not yet show that these are ending. */
  private readonly evicted = new Set<string>();
  private readonly queue: WorkQueue;

  constructor(
    private readonly context: Context,
    private readonly options: Pick<ShardingOptions, 'ring' | 'events' | 'onError'>,
  ) {
    this.queue = new WorkQueue({
      clock: context.clock,
      concurrency: 4,
      backoff: { initialMs: 200, maxMs: ASK_AGAIN_MS },
      process: (uid) => this.evict(uid),
      onError: (uid, error) => warnOnError(context, 'cannot evict a pod', { uid })(error),
    });
  }

  run(signal: AbortSignal): Promise<void> {
    return this.queue.run(signal);
  }

  /** Replaces all that are wanted. */
  want(evictions: readonly Eviction[]): void {
    this.wanted = new Map(evictions.map((eviction) => [eviction.pod.metadata.uid, eviction]));
    for (const known of [this.refusals, this.evicted])
      for (const uid of known.keys()) if (!this.wanted.has(uid)) known.delete(uid);
    for (const uid of this.wanted.keys()) if (!this.evicted.has(uid) && !this.queue.has(uid)) this.queue.add(uid);
  }

  private async evict(uid: string): Promise<number | undefined> {
    const { clock, metrics } = this.context;
    const { ring, events, onError } = this.options;
    const eviction = this.wanted.get(uid);
    if (!eviction) return undefined;
    const { pod, shard, reason, manner } = eviction;
    const { namespace, name } = pod.metadata;
    const since = this.refusals.get(uid)?.since ?? clock.now();
    const isDeletion = manner === 'Insist' && clock.now() - since >= INSIST_AFTER_MS;
    try {
      await this.request(eviction, isDeletion);
    } catch (error) {
      if (!(error instanceof ApiError) || error.code > 500) throw error;
      onError(error);
      // A budget or a webhook can also answer 404 or 409. If the pod has really gone, it is soon no longer wanted.
      const hint = error.code === 500 ? ' (is it in more than one PodDisruptionBudget?)' : '';
      this.refusals.set(uid, {
        shard,
        pod: name,
        since,
        why: `${error.code} ${error.summary}`.trim().replace(/\.$/, '') + hint,
      });
      return manner === 'Insist' && !isDeletion ? INSIST_AGAIN_MS : ASK_AGAIN_MS;
    }
    this.refusals.delete(uid);
    if (manner === 'Try') return undefined;
    this.evicted.add(uid);
    metrics.evictions.inc({ controllerring: ring.name, reason });
    events.inform(
      ring,
      'ShardEvicted',
      `${isDeletion ? 'Deleted' : 'Evicted'} pod ${namespace}/${name} (uid ${uid}) ${PURPOSES[reason]}.`,
    );
    return undefined;
  }

  private request({ pod, manner }: Eviction, isDeletion: boolean): Promise<unknown> {
    const { namespace, name, uid } = pod.metadata;
    // The client repeats a request that a PodDisruptionBudget refuses, and the plan can change meanwhile.
    const beforeWrite = () => {
      if (this.wanted.get(uid)?.manner !== manner) throw new Error('the eviction is no longer wanted');
    };
    const client = this.context.client.scoped({ beforeWrite });
    // A StatefulSet's next pod has the same name.
    const deleteOptions = { preconditions: { uid } };
    if (isDeletion) return client.request({ method: 'DELETE', path: pathOf(pods, pod.metadata), body: deleteOptions });
    const body = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { namespace, name }, deleteOptions };
    const query = { dryRun: manner === 'Try' ? 'All' : undefined };
    return client.request({ method: 'POST', path: pathOf(pods, pod.metadata, 'eviction'), query, body });
  }
}
