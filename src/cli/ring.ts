/** A ring as the commands read it. */
import type { Labels } from '../api/labels';
import { type ResolvedRing, resolveRing } from '../api/ring/resolved';
import { type RingStatus, pausedSince, ringSpec } from '../api/ring/schema';
import { matchesSelector } from '../api/selector';
import { validate } from '../api/validation';
import { messageOf } from '../kube/errors';
import type { ObjectMeta } from '../kube/resource';
import { type Steering, steeringIn, steeringOf } from '../placement/steering';
import { type RingKind, kindOf } from './kinds';

export interface RingWithStatus extends ResolvedRing {
  readonly kind: RingKind;
  /** Undefined in a file that was never applied. */
  readonly generation: number | undefined;
  readonly status: RingStatus | undefined;
  readonly pausedSince: string | undefined;
}

interface RingSource {
  readonly metadata: { readonly name: string; readonly generation?: number; readonly annotations?: Labels };
  readonly spec?: unknown;
  readonly status?: RingStatus;
}

export function parseRing({ metadata, spec: stored, status }: RingSource, sharderNamespace: string): RingWithStatus {
  const { name, generation } = metadata;
  try {
    const ring = resolveRing(name, validate(ringSpec, stored, 'spec'), sharderNamespace, status);
    return { ...ring, kind: kindOf(ring), generation, status, pausedSince: pausedSince(metadata) };
  } catch (error) {
    throw new Error(`ring ${name} is invalid: ${messageOf(error)}`, { cause: error });
  }
}

/** Keeps the weights and pins that Hash placement ignores, because `plan` also shows Balanced placement. */
export const steeringFor = (
  ring: RingWithStatus,
  namespace: Pick<ObjectMeta, 'name' | 'labels' | 'annotations'>,
): Steering => ({
  ...steeringOf(ring.name, ring.sharding.groupByLabel, namespace),
  ...steeringIn(ring, namespace),
});

export const covers = (ring: RingWithStatus, labels: Labels | undefined): boolean =>
  matchesSelector(ring.namespaceSelector, labels);
