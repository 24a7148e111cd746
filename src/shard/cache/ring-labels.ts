import { isOurKey } from '../../api/labels';
import type { KubeObject } from '../../kube/resource';

/**
 * The object without the shard and drain labels of any ring. They change with every move, so a reconcile that copied
 * them into a selector would be refused for good, and one that copied them into a pod template would restart the pods.
 */
export function withoutRingLabels<T extends KubeObject>(object: T): T {
  const { labels } = object.metadata;
  if (!labels) return object;
  const own = Object.entries(labels).filter(([key]) => !isOurKey(key));
  return { ...object, metadata: { ...object.metadata, labels: Object.fromEntries(own) } };
}
