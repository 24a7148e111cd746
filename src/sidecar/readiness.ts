/**
 * When the pod is ready. In a rollout this steers the Deployment: a follower's predecessor turns unready, and the follower
 * ready only after that, so that the Deployment deletes that pod and no other.
 */
import type { ControllerState } from '../api/reports/sidecar';

/** How long a predecessor stays unready for the Deployment to delete it, beyond `minReadySeconds`. */
const YIELD_MS = 15_000;
/** How long a follower that has got its shard stays ready, for its controller to start its work. */
const TAKE_OVER_MS = 60_000;

export interface ReadinessFacts {
  readonly controller: ControllerState;
  readonly holdsShard: boolean;
  /** An unsharded replica leads. Its Deployment removes it only when the shards are ready. */
  readonly isOriginalLeading: boolean;
  /** Since the follower's predecessor turned unready, or since its claim if that came later. */
  readonly takingOverMs: number | undefined;
  /** Since a follower asked this pod to turn unready. */
  readonly askedToYieldMs: number | undefined;
  readonly minReadyMs: number;
}

export function isReady(facts: ReadinessFacts): boolean {
  const { controller, holdsShard, takingOverMs, askedToYieldMs } = facts;
  if (controller === 'Crashing' || controller === 'Unresponsive') return false;
  if (!holdsShard) return takingOverMs !== undefined;
  // If the Deployment does not delete it, it turns ready again, and tries later.
  const yieldMs = YIELD_MS + facts.minReadyMs;
  if (askedToYieldMs !== undefined && askedToYieldMs % (3 * yieldMs) < yieldMs) return false;
  if (controller === 'AtWork' || (takingOverMs ?? Infinity) < TAKE_OVER_MS) return true;
  return controller === 'StandingBy' && facts.isOriginalLeading;
}
