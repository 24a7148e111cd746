/**
 * Two sidecars can see different labels on one Namespace. So where labels choose between shards, whoever first needs the
 * namespace's position stores it in a record, and all go by that. A record is a Lease that nobody holds, because every
 * sidecar may create those already.
 */
import { DOMAIN, type Labels } from '../labels';
import { matchesSelector } from '../selector';
import { type LabelRules, type Position, position } from './map';

/** On a record: its ring. */
export const RECORD_LABEL = `${DOMAIN}/record`;
const POSITION_ANNOTATION = `${DOMAIN}/position`;

/**
 * On a record: the uid of the last Namespace for which a sidecar used it. The sharder deletes the record of a Namespace
 * that has gone. A sidecar that sees a new Namespace of that name writes this first, so that the delete meets a
 * conflict.
 */
export const USED_FOR_ANNOTATION = `${DOMAIN}/used-for`;

export const recordName = (ring: string, namespace: string): string => `${namespace}.record.${ring}`;
export const namespaceOfRecord = (name: string): string => name.slice(0, name.indexOf('.'));

export const recordMetadata = (ring: string, namespace: string, at: Position, annotations?: Labels) => ({
  name: recordName(ring, namespace),
  labels: { [RECORD_LABEL]: ring },
  annotations: { ...annotations, [POSITION_ANNOTATION]: JSON.stringify(at) },
});

/** Undefined if it cannot be read. No shard serves the namespace then, and the sharder mends the record. */
export function positionIn(annotations: Labels | undefined): Position | undefined {
  try {
    return position.parse(JSON.parse(annotations?.[POSITION_ANNOTATION] ?? ''));
  } catch {
    return undefined;
  }
}

export function positionByLabels(rules: LabelRules | undefined, namespace: string, labels: Labels = {}): Position {
  const { spaces = [], groupByLabel } = rules ?? {};
  const group = groupByLabel !== undefined && Object.hasOwn(labels, groupByLabel) && labels[groupByLabel];
  const space = spaces.find(({ selector }) => matchesSelector(selector, labels))?.name ?? '';
  // No namespace has a colon in its name.
  return { space, key: group ? `group:${group}` : namespace };
}
