/**
 * In a label ring, a rollout has to remove an old pod before the ring settles, or the surge pod is given namespaces.
 */
import type { IConstruct } from 'constructs';
import { type RingSpec, shardingOf } from '../../api/ring/schema';
import { refuse } from '../internal/props';

/** The largest `minReadySeconds` with which a rolling update drains nothing. */
export function longestMinReady(spec: RingSpec): number {
  const { key, settleSeconds } = shardingOf(spec);
  return key === 'Namespace' && !spec.sidecar ? Math.max(0, settleSeconds - 1) : Infinity;
}

export function checkMinReady(scope: IConstruct, spec: RingSpec, minReadySeconds: number): void {
  if (minReadySeconds <= longestMinReady(spec)) return;
  refuse(
    scope,
    `minReady is ${minReadySeconds} s, but the ring settles in ${shardingOf(spec).settleSeconds} s, so a rolling ` +
      "update would drain the old pods: lower minReady, or raise the ring's settleTime above it",
  );
}
