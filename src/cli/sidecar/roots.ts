/** The roots of a sidecar ring by object, read from a cluster. */
import type { ShardedResource } from '../../api/ring/resolved';
import { resourceId } from '../../api/ring/schema';
import {
  type Ancestry,
  MOST_OWNERS,
  ObjectTypes,
  type Owned,
  ancestryOf,
  describeKey,
  objectTypesOf,
} from '../../api/roots';
import type { KubeClient } from '../../kube/client';
import { identityOf, listIdentities, readIdentity } from '../../kube/owners';
import type { ObjectMeta } from '../../kube/resource';
import type { RingWithStatus } from '../ring';

export type Rooted = Exclude<Ancestry<Owned>, { is: 'Unknown' }>;

export class Roots {
  private readonly types: ObjectTypes;
  /** By key. Undefined for one that was not found. */
  private readonly known = new Map<string, Owned | undefined>();

  constructor(
    private readonly client: KubeClient,
    ring: RingWithStatus,
    private readonly resources: readonly ShardedResource[],
  ) {
    this.types = new ObjectTypes(objectTypesOf(ring.spec, resources));
  }

  async keys(): Promise<string[]> {
    const keys = [];
    for (const resource of this.resources) {
      const type = this.types.get(resourceId(resource));
      if (type?.role !== 'Main') continue;
      for await (const identity of listIdentities(this.client, resource)) {
        const { key, owner } = this.types.owned(type, identity);
        if (!owner) keys.push(key);
      }
    }
    return keys;
  }

  /** An object that was read already, so that it is not read again as an owner. */
  add(resource: ShardedResource, metadata: ObjectMeta): Owned {
    const type = this.types.get(resourceId(resource));
    if (!type) throw new Error(`${resourceId(resource)} is not in the ring`);
    const object = this.types.owned(type, identityOf(metadata));
    this.known.set(object.key, object);
    return object;
  }

  async of(object: Owned): Promise<Rooted> {
    for (;;) {
      const ancestry = ancestryOf(object, ({ key, uid }) => {
        const found = this.known.get(key);
        return found?.uid === uid ? found : this.known.has(key) ? 'Gone' : undefined;
      });
      if (ancestry.is !== 'Unknown') return ancestry;
      const { type, key } = ancestry.lacks;
      const resource = this.resources.find((one) => resourceId(one) === resourceId(type));
      const found = resource && (await readIdentity(this.client, resource, { key }));
      this.known.set(key, found && this.types.owned(type, found));
    }
  }
}

export function describeAncestry(ancestry: Rooted): string {
  const [object] = ancestry.chain;
  if (ancestry.is === 'TooDeep') return `It has more than ${MOST_OWNERS} owners above it, so no shard sees it.`;
  if (ancestry.is === 'Rooted') {
    return ancestry.root === object?.key ? 'It is a root.' : `It goes with its root, ${describeKey(ancestry.root)}.`;
  }
  const why = object?.type.role === 'Shared' ? 'Its resource is shared' : 'It has no root in the ring';
  return `${why}, so every shard sees it.`;
}
