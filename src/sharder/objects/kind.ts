import { shardLabel } from '../../api/labels';
import type { RingKind } from '../ring-kind';
import { celIsNotUser, rulesFor, webhook } from '../webhook/rules';
import { ObjectAdmission } from './admission';
import { ObjectSharding } from './sharding';

/** `key: Object`: as under the reference sharder, each main object is hashed by its name, and its children follow it. */
export const byObject: RingKind = {
  matches: ({ sharding }) => sharding.key === 'Object',
  webhooks: (ring, endpoint) => [
    webhook('sharder', ring, endpoint, {
      rules: rulesFor(ring.resources, '*', ['CREATE', 'UPDATE']),
      objectSelector: { matchExpressions: [{ key: shardLabel(ring.name), operator: 'DoesNotExist' }] },
      matchConditions: [{ name: 'not-the-sharder', expression: celIsNotUser(endpoint.username) }],
    }),
  ],
  admission: (context, { shards }) => new ObjectAdmission(context, shards),
  sharding: (context, options) => new ObjectSharding(context, options),
};
