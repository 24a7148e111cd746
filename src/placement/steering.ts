/** What operators say about a namespace, in its annotations and labels. Only Balanced placement reads it. */
import { type Labels, pinAnnotation, weightAnnotation } from '../api/labels';

export interface Steering {
  readonly pin?: string;
  readonly group?: string;
  /** Replaces the count of its main objects. */
  readonly statedWeight?: number;
  /** The annotation's text, if that is not a weight. */
  readonly badWeight?: string;
}

const DECIMAL = /^(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const MAX_WEIGHT = 1e12;

export function steeringOf(
  ring: string,
  groupByLabel: string | undefined,
  { labels = {}, annotations = {} }: { readonly labels?: Labels; readonly annotations?: Labels },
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
