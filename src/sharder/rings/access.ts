import { EventEmitter } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import type { Fault } from '../../api/ring/conditions';
import { type Permission, neededId, sharderNeeds, strayWatches, verbByVerb } from '../../api/ring/permissions';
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

/** The roles in a ring's members' namespace are applied just after the ring, with that namespace. */
const ROLES_FOLLOW_MS = 1000;
const SHORTEST_PAUSE_MS = 3000;
const UNWATCHED_PAUSE_MS = 30_000;

/** Keeps asking the API server whether the sharder has the permissions that a ring needs. */
export class AccessChecker implements Runnable {
  readonly events = new EventEmitter<{ change: [] }>();
  /** Undefined until the first answer. */
  current: Access | undefined;
  private readonly queue: WorkQueue;
  private checkedAt = -Infinity;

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
    const isFirst = this.checkedAt === -Infinity;
    this.checkedAt = clock.now();
    const access = await checkAccess(client, this.ring);
    if (access.fault && isFirst) return ROLES_FOLLOW_MS;
    if (!isDeepStrictEqual(access, this.current)) {
      this.current = access;
      this.events.emit('change');
    }
    if (access.fault) return SHORTEST_PAUSE_MS;
    return access.unwatched.length > 0 ? UNWATCHED_PAUSE_MS : Math.max(SHORTEST_PAUSE_MS, config.sweepSeconds * 1000);
  }
}

async function checkAccess(client: KubeClient, { name, spec }: ServedRing): Promise<Access> {
  const forbidden = async (permissions: readonly Permission[]) => {
    const needs = verbByVerb(permissions);
    const allowed = await Promise.all(needs.map((need) => isAllowed(client, need.verb, need)));
    return needs.filter((_, index) => !allowed[index]);
  };
  const [unwatched, missing] = await Promise.all([forbidden(strayWatches(spec)), forbidden(sharderNeeds(name, spec))]);
  const message =
    `The sharder may not ${listSome(missing.map((need) => `${need.verb} ${neededId(need)}`))}. Apply the roles that ` +
    'the ControllerRing construct emits. For a ring without one, see permitAnyRing on the Sharder.';
  const fault = missing.length > 0 ? ({ reason: 'MissingPermissions', message } as const) : undefined;
  return { fault, unwatched: unwatched.map(neededId) };
}
