import { isOurKey } from '../../api/labels';
import { Informer } from '../../kube/informer';
import { type KubeObject, namespaces } from '../../kube/resource';
import { type Context, warnOnError } from '../context';

export type NamespaceCache = Informer<KubeObject>;

/** The only cache that grows with the cluster, so it keeps no more than placement and admission need. */
export function namespaceCache(context: Context): NamespaceCache {
  return new Informer(context.client, namespaces, {
    clock: context.clock,
    metadataOnly: true,
    trim: ({ metadata: { name, uid, resourceVersion, labels, annotations = {} } }) => {
      const ours = Object.entries(annotations).filter(([key]) => isOurKey(key));
      return {
        metadata: {
          name,
          uid,
          resourceVersion,
          labels,
          annotations: ours.length > 0 ? Object.fromEntries(ours) : undefined,
        },
      };
    },
    onError: warnOnError(context, 'the watch of Namespaces failed'),
  });
}
