import { isDeepStrictEqual } from 'node:util';
import type { KubeObject } from '../../kube/resource';

/** Whether an update matters. An object that comes or goes always does. */
export type Predicate<T = KubeObject> = (current: T, previous: T) => boolean;

/** The spec has changed. For a kind without a generation, such as Secret, every update passes. */
export const generationChanged: Predicate = ({ metadata }, previous) =>
  metadata.generation === undefined || metadata.generation !== previous.metadata.generation;

export const labelsChanged: Predicate = ({ metadata }, previous) =>
  !isDeepStrictEqual(metadata.labels ?? {}, previous.metadata.labels ?? {});

export const annotationsChanged: Predicate = ({ metadata }, previous) =>
  !isDeepStrictEqual(metadata.annotations ?? {}, previous.metadata.annotations ?? {});

/** What an update changed: the status alone, or also labels, annotations and the like, or more. */
export type Extent = 'status' | 'metadata' | 'content';

export function extentOf(current: KubeObject, previous: KubeObject): Extent {
  // The items of a list have no apiVersion and kind, and a kind without a status subresource counts it as a generation.
  const contentOf = (object: KubeObject) => ({
    ...object,
    apiVersion: '',
    kind: '',
    status: undefined,
    metadata: object.metadata.deletionTimestamp,
  });
  const metadataOf = ({ metadata }: KubeObject) => ({ ...metadata, resourceVersion: '', generation: 0 });
  if (!isDeepStrictEqual(contentOf(current), contentOf(previous))) return 'content';
  return isDeepStrictEqual(metadataOf(current), metadataOf(previous)) ? 'status' : 'metadata';
}
