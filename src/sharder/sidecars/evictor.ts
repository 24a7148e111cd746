import type { EvictionReason } from '../../api/reports/sharder-note';
import { ApiError, hasCode } from '../../kube/errors';
import { type Resource, pathOf } from '../../kube/resource';
import { WorkQueue } from '../../runtime/queue';
import type { Runnable } from '../../runtime/runnable';
import { type Context, warnOnError } from '../context';
import type { ShardingOptions } from '../ring-kind';
import type { Eviction, EvictionAnswer, SeenShard } from './state';

const pods: Resource = { group: '', version: 'v1', resource: 'pods', kind: 'Pod' };
/** As `kubectl drain` does. */
const ASK_AGAIN_MS = 5000;

const PURPOSES: Record<EvictionReason, string> = {
  Rebalance: 'to give some of its namespaces to other shards',
  Steering: 'to move a namespace to its pin or its group',
  Pool: 'to move namespaces to their pool',
  Drain: 'as it is being drained',
  NamespaceLeft: "to give up a namespace that has left the ring's selector",
  SidecarStopped: 'as its sidecar serves nothing more',
};

/** Asks the Eviction API for the evictions that the step wants, until it has an answer that is final. */
export class Evictor implements Runnable {
  /** By the pod's uid. */
  readonly answers = new Map<string, EvictionAnswer>();
  private wanted: ReadonlyMap<string, Eviction> = new Map();
  private readonly queue: WorkQueue;

  constructor(
    private readonly context: Context,
    private readonly options: ShardingOptions,
    private readonly onAnswer: () => void,
  ) {
    this.queue = new WorkQueue({
      clock: context.clock,
      concurrency: 4,
      backoff: { initialMs: 200, maxMs: ASK_AGAIN_MS },
      process: (shard) => this.evict(shard),
      onError: (shard, error) => warnOnError(context, 'cannot evict a pod', { shard })(error),
    });
  }

  run(signal: AbortSignal): Promise<void> {
    return this.queue.run(signal);
  }

  /** Replaces all that are wanted, and forgets the answers for pods that no Lease reports. */
  want(
    evictions: ReadonlyMap<string, Eviction>,
    shards: ReadonlyMap<string, SeenShard>,
    ongoing: Iterable<Eviction>,
  ): void {
    this.wanted = evictions;
    for (const shard of evictions.keys()) if (!this.queue.has(shard)) this.queue.add(shard);
    const reported = new Set([...shards.values()].map(({ report }) => report?.podUid));
    const evicting = new Set([...ongoing].map(({ podUid }) => podUid));
    for (const [podUid, { kind }] of this.answers) {
      if (!evicting.has(podUid) && (kind === 'Refused' || !reported.has(podUid))) this.answers.delete(podUid);
    }
  }

  private async evict(shard: string): Promise<number | undefined> {
    const { ring, leases, events } = this.options;
    const eviction = this.wanted.get(shard);
    const namespace = leases.membership.namespaceOf(shard);
    if (!eviction || namespace === undefined) return undefined;
    const { podUid, reason } = eviction;
    if ((this.answers.get(podUid)?.kind ?? 'Refused') !== 'Refused') return undefined;

    const answer = await this.request(namespace, shard, podUid);
    this.answers.set(podUid, answer);
    this.onAnswer();
    if (answer.kind === 'Accepted') {
      this.context.metrics.evictions.inc({ controllerring: ring.name, reason });
      events.inform(ring, 'ShardEvicted', `Evicted pod ${namespace}/${shard} (uid ${podUid}) ${PURPOSES[reason]}.`);
    }
    return answer.kind === 'Refused' ? ASK_AGAIN_MS : undefined;
  }

  /** Rejects if the outcome is unknown. */
  private async request(namespace: string, name: string, uid: string): Promise<EvictionAnswer> {
    const path = pathOf(pods, { namespace, name }, 'eviction');
    const body = {
      apiVersion: 'policy/v1',
      kind: 'Eviction',
      metadata: { namespace, name },
      deleteOptions: { preconditions: { uid } },
    };
    // The client repeats a request that a PodDisruptionBudget refuses, and the plan can change meanwhile.
    const beforeWrite = () => {
      if (this.wanted.get(name)?.podUid !== uid) throw new Error('the eviction is no longer wanted');
    };
    try {
      await this.context.client.scoped({ beforeWrite }).request({ method: 'POST', path, body });
      return { kind: 'Accepted' };
    } catch (error) {
      if (hasCode(error, 404, 409)) return { kind: 'Gone' };
      if (!(error instanceof ApiError) || error.code > 500) {
        // An earlier refusal no longer shows that the pod is still there.
        this.answers.delete(uid);
        throw error;
      }
      this.options.onError(error);
      const why = error.message.slice(`POST ${path}: `.length).replace(/\.$/, '');
      // That is the answer for a pod with two PodDisruptionBudgets, and our errors quote no message of that kind.
      return {
        kind: 'Refused',
        why: error.code === 500 ? `${why} (is it in more than one PodDisruptionBudget?)` : why,
      };
    }
  }
}
