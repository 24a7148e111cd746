import { SEAL_ANNOTATION } from '../../api/labels';
import { Seal, sealText } from './watermark';
import type { Tenure } from '../../kube/election';
import type { ObjectMeta } from '../../kube/resource';
import { monotonicNow } from '../../runtime/clock';
import type { Context } from '../context';
import type { NamespaceCache } from './namespace-cache';

/** Keeps the seal on the leader's Lease true. Every read of a Namespace that leads to action, and every write, passes it. */
export class Sealer {
  private readonly seal = new Seal();
  private readonly startedAt = monotonicNow();
  /** When each Namespace was seen to be deleted, until a renewal is sure to have told of it. */
  private readonly deleted = new Map<string, number>();

  /** @param namespaces - listed since the term began, so that it has all that earlier leaders wrote */
  constructor(
    context: Context,
    private readonly tenure: Tenure,
    private readonly namespaces: NamespaceCache,
  ) {
    tenure.annotate(() => {
      const version = this.seal.onSend(namespaces.version);
      return { [SEAL_ANNOTATION]: version === undefined ? undefined : sealText(tenure.identity, version) };
    });
    tenure.onRenewed(() => {
      this.seal.onStored();
      const toldUntil = monotonicNow() - context.config.leaseDurationSeconds * 1000;
      for (const [name, deletedAt] of this.deleted) if (deletedAt < toldUntil) this.deleted.delete(name);
    });
    namespaces.onChange((name, current, previous) => {
      if (previous && previous.metadata.uid !== current?.metadata.uid) this.deleted.set(name, monotonicNow());
    }, context.signal);
  }

  /** Resolves once the leader may act on a Namespace that it has just read. */
  async afterRead(namespace: ObjectMeta): Promise<void> {
    const version = Number(namespace.resourceVersion);
    this.seal.note(version);
    if (this.seal.overlooks(version)) await this.withdraw();
  }

  write(send: () => Promise<ObjectMeta>): Promise<ObjectMeta> {
    return this.seal.withheld(async () => {
      await this.withdraw();
      const written = await send();
      this.seal.note(Number(written.resourceVersion));
      return written;
    });
  }

  /** Takes the seal off the Lease, until the next renewal at which nothing is being written. */
  async withdraw(): Promise<void> {
    if (this.seal.overlooks(Infinity)) await this.seal.withheld(() => this.tenure.renew());
  }

  /**
   * For an unplaced Namespace, after `afterRead`: the last moment at which a seal may have vouched for a cache that
   * still has a deleted one of its name, and that one's shard.
   */
  namesakeSealedUntil({ name, uid }: ObjectMeta): number {
    const isReborn = this.deleted.has(name) || (this.namespaces.get(name)?.metadata.uid ?? uid) !== uid;
    return isReborn ? monotonicNow() : this.startedAt;
  }
}
