import type { RingKind } from '../ring-kind';
import { NamespaceAdmission } from './admission';
import { NamespaceSharding } from './sharding';
import { namespaceWebhooks } from './webhooks';

/** `key: Namespace`: the Namespace records one shard, and every object in it gets that one. */
export const byNamespace: RingKind = {
  matches: ({ sharding }) => sharding.key === 'Namespace',
  webhooks: namespaceWebhooks,
  admission: (context, caches) => new NamespaceAdmission(context, caches),
  sharding: (context, options) => new NamespaceSharding(context, options),
};
