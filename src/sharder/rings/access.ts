import { EventEmitter } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import type { Fault } from '../../api/ring/conditions';
import { type NeededResource, neededId, sharderNeeds } from '../../api/ring/topology';
import { listSome } from '../../api/validation';
import type { KubeClient } from '../../kube/client';
import { isAllowed } from '../../kube/discovery';
import { WorkQueue } from '../../runtime/queue';
import type { Runnable } from '../../runtime/runnable';
import { type Context, warnOnError } from '../context';
import type { ServedRing } from './served-ring';

export interface Access {
  readonly fault: Fault<'Ready'> | undefined;
  /** Resources that may not be watched. The ring works all the same. */
  readonly unwatched: readonly string[];
}

const SHORTEST_PAUSE_MS = 3000;
const UNWATCHED_PAUSE_MS = 30_000;

/** Keeps asking the API server whether the sharder has the permissions that a ring needs. */
export class AccessChecker implements Runnable {
  readonly events = new EventEmitter<{ change: [] }>();
  /** Undefined until the first answer. */
  current: Access | undefined;
  private readonly queue: WorkQueue;
  private checkedAt = 0;

  constructor(
    private readonly context: Context,
    private readonly ring: ServedRing,
  ) {
    this.queue = new WorkQueue({
      clock: context.clock,
      concurrency: 1,
      backoff: { initialMs: 500, maxMs: SHORTEST_PAUSE_MS },
      process: () => this.check(),
      onError: (_, error) => warnOnError(context, 'cannot check permissions')(error),
    });
  }

  run(signal: AbortSignal): Promise<void> {
    this.queue.add(this.ring.name);
    return this.queue.run(signal);
  }

  /** For a caller whose request was refused. */
  recheck(): void {
    this.queue.addAfter(this.ring.name, Math.max(0, this.checkedAt + SHORTEST_PAUSE_MS - this.context.clock.now()));
  }

  /** Resolves with the time until the next check. */
  private async check(): Promise<number> {
    const { client, clock, config } = this.context;
    this.checkedAt = clock.now();
    const access = await checkAccess(client, this.ring);
    if (!isDeepStrictEqual(access, this.current)) {
      this.current = access;
      this.events.emit('change');
    }
    if (access.fault) return SHORTEST_PAUSE_MS;
    return access.unwatched.length > 0 ? UNWATCHED_PAUSE_MS : Math.max(SHORTEST_PAUSE_MS, config.sweepSeconds * 1000);
  }
}

async function checkAccess(client: KubeClient, ring: ServedRing): Promise<Access> {
  const forbidden = async (verb: string, resources: readonly NeededResource[]) => {
    const allowed = await Promise.all(resources.map((resource) => isAllowed(client, verb, resource)));
    return resources.filter((_, index) => !allowed[index]).map(neededId);
  };
  const lacking = Object.entries(sharderNeeds(ring.name, ring.spec)).map(async ([verb, resources]) =>
    (await forbidden(verb, resources)).map((id) => `${verb} ${id}`),
  );
  // In a sidecar ring no object has a label, so there are no strays to watch for.
  const watched = ring.spec.sidecar ? [] : ring.resources;
  const [unwatched, ...byVerb] = await Promise.all([forbidden('watch', watched), ...lacking]);
  const missing = byVerb.flat();
  const message = `The sharder may not ${listSome(missing)}. Grant that to its service account in a ClusterRole.`;
  return { fault: missing.length > 0 ? { reason: 'MissingPermissions', message } : undefined, unwatched };
}
