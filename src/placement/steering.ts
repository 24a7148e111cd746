/** What operators say about a namespace, in its annotations and labels. */
import { type Labels, pinAnnotation, weightAnnotation } from '../api/labels';
import type { ResolvedRing } from '../api/ring/resolved';
import { type PoolChoice, poolOfNamespace } from './pools';

export interface Steering extends PoolChoice {
  readonly pin?: string;
  readonly group?: string;
  /** Replaces the count of its main objects. */
  readonly statedWeight?: number;
  /** The annotation's text, if that is not a weight. */
  readonly badWeight?: string;
}

const DECIMAL = /^(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const MAX_WEIGHT = 1e12;

interface Described {
  readonly name: string;
  readonly labels?: Labels;
  readonly annotations?: Labels;
}

/** Hash placement goes by the pool alone. */
export function steeringIn({ name, sharding, pools }: ResolvedRing, namespace: Described): Steering {
  const steering = sharding.placement === 'Balanced' ? steeringOf(name, sharding.groupByLabel, namespace) : {};
  return { ...steering, ...poolOfNamespace(pools, namespace, steering.group) };
}

export function steeringOf(
  ring: string,
  groupByLabel: string | undefined,
  { labels = {}, annotations = {} }: Omit<Described, 'name'>,
): Steering {
  const pin = annotations[pinAnnotation(ring)]?.trim();
  const weight = annotations[weightAnnotation(ring)];
  const group = groupByLabel !== undefined && Object.hasOwn(labels, groupByLabel) && labels[groupByLabel];
  const isWeight = weight !== undefined && DECIMAL.test(weight.trim()) && Number(weight) <= MAX_WEIGHT;
  return {
    ...(pin && { pin }),
    ...(group && { group }),
    ...(isWeight ? { statedWeight: Number(weight) } : weight !== undefined && { badWeight: weight }),
  };
}
