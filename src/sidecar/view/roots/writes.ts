/** Finds the root of what a write would change. The fence decides what follows from that. */
import type { ObjectType } from '../../../api/shares/map';
import { type Identity, type ObjectTypes, keyOfObject } from '../../../api/roots';
import { hasCode } from '../../../kube/errors';
import type { ResourceRequest } from '../../request';
import type { Judgement } from '../view';
import type { MisownedObjects } from './misowned';
import { type Owners, type Tracked, untracked } from './owners';

export class RootWrites {
  /** @param has - whether a root is in the shard's share */
  constructor(
    private readonly types: ObjectTypes,
    private readonly owners: Owners,
    private readonly misowned: MisownedObjects,
    private readonly has: (root: string) => boolean,
  ) {}

  async judge(type: ObjectType, write: ResourceRequest, created: () => Identity | undefined): Promise<Judgement> {
    const { verb, namespace = '', name } = write;
    try {
      if (name !== undefined) return await this.ofChange(type, keyOfObject(type, namespace, name));
      return await (verb === 'create' ? this.ofCreate(type, namespace, created()) : this.ofCollection(type, write));
    } catch (error) {
      // If the controller may not list the resource, no shard has been shown the object, so the write is nobody else's.
      if (hasCode(error, 403)) return {};
      throw error;
    }
  }

  /** Any shard may create a new root, as any user may. */
  private async ofCreate(type: ObjectType, namespace: string, body: Identity | undefined): Promise<Judgement> {
    const object = body && this.types.owned(type, { ...body, namespace });
    if (!object?.owner) return {};
    const judgement = await this.of(untracked(object));
    // Unsharded, the controller would have found this one, and adopted it.
    const existing = this.owners.latest(object.key);
    if (!judgement.refusal && existing?.isShown === false) this.misowned.add(existing, 'ObjectHidden');
    return judgement;
  }

  private async ofChange(type: ObjectType, key: string): Promise<Judgement> {
    const isRoot = type.role === 'Main' && type.owners.length === 0;
    const known = isRoot ? untracked({ type, key, uid: '', owner: undefined }) : this.owners.latest(key);
    const judgement = known && (isRoot || known.isShown) ? await this.of(known) : undefined;
    if (judgement && !judgement.refusal) return judgement;
    // The object may be newer than the watch. Or it may not exist, in which case a server-side apply creates it.
    const stored = await this.owners.read({ type, key });
    return stored ? this.of(stored) : {};
  }

  private async ofCollection(type: ObjectType, { namespace, query }: ResourceRequest): Promise<Judgement> {
    const [labelSelector, fieldSelector] = ['labelSelector', 'fieldSelector'].map((one) => query.get(one) ?? undefined);
    for await (const object of this.owners.list(type, { namespace, labelSelector, fieldSelector })) {
      const judgement = await this.of(object);
      if (judgement.refusal) return judgement;
    }
    return {};
  }

  private async of(object: Tracked): Promise<Judgement> {
    const ancestry = await this.owners.settle(object);
    if (ancestry.is === 'Common') return {};
    if (ancestry.is === 'TooDeep') return { refusal: 'OwnersTooDeep' };
    return this.has(ancestry.root) ? { key: ancestry.root } : { refusal: 'ObjectNotOwned' };
  }
}
