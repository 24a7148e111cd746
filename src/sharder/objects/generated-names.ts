import { shardLabel } from '../../api/labels';
import type { ShardedResource } from '../../api/ring/resolved';
import { resourceId } from '../../api/ring/schema';
import { isExcludedNamespace } from '../../api/ring/topology';
import { hasCode } from '../../kube/errors';
import type { ObjectMeta } from '../../kube/resource';
import { WorkQueue } from '../../runtime/queue';
import type { Runnable } from '../../runtime/runnable';
import { type Context, warnOnError } from '../context';
import { shardedObject } from '../labels/objects';
import { writeLabels } from '../labels/writer';
import type { KnownShards } from '../leases/known-shards';
import type { ServedRing } from '../rings/served-ring';
import { objectKey } from './step';

/** Where new objects are about to be stored, and the pauses before the lists that are still to come. */
interface Expected {
  readonly ring: ServedRing;
  readonly resource: ShardedResource;
  readonly namespace: string | undefined;
  readonly pausesMs: number[];
}

/** Before each list. The object is stored only after we have answered, and other webhooks may come first. */
const PAUSES_MS = [100, 400, 2000] as const;

/**
 * An object made with `generateName` has no name at admission, and so no key. The replica that admitted it labels it a
 * moment later, which the leader could do only where it may watch.
 */
export class GeneratedNames implements Runnable {
  private readonly expected = new Map<string, Expected>();
  private readonly queue: WorkQueue;

  constructor(
    private readonly context: Context,
    private readonly shards: KnownShards,
  ) {
    this.queue = new WorkQueue({
      clock: context.clock,
      concurrency: 4,
      backoff: { initialMs: 0, maxMs: 0 },
      process: (key) => this.reconcile(key),
      // A failure is logged where it happens, and the next list is its retry.
      onError: () => undefined,
    });
  }

  run(signal: AbortSignal): Promise<void> {
    return this.queue.run(signal);
  }

  expect(ring: ServedRing, resource: ShardedResource, namespace: string | undefined): void {
    const key = `${ring.name}/${resourceId(resource)}/${namespace}`;
    const [first, ...pausesMs] = PAUSES_MS;
    this.expected.set(key, { ring, resource, namespace, pausesMs });
    this.queue.addAfter(key, first);
  }

  private async reconcile(key: string): Promise<number | undefined> {
    const expected = this.expected.get(key);
    if (!expected) return undefined;
    await this.label(expected).catch(warnOnError(this.context, 'cannot label a new object'));
    const pauseMs = this.expected.get(key) === expected ? expected.pausesMs.shift() : PAUSES_MS[0];
    if (pauseMs === undefined) this.expected.delete(key);
    return pauseMs;
  }

  private async label({ ring, resource, namespace }: Expected): Promise<void> {
    const { context } = this;
    const query = { namespace, labelSelector: `!${shardLabel(ring.name)}`, metadataOnly: true };
    const isCovered = ({ labels }: ObjectMeta) => !isExcludedNamespace(ring.namespaceSelector, resource, labels);
    for await (const { items } of context.client.pages(resource, query)) {
      for (const { metadata } of items.filter((object) => object.metadata.generateName && isCovered(object.metadata))) {
        const shard = this.shards.shardFor(ring, objectKey(ring.resources, resource, metadata) ?? '');
        if (shard === undefined) return;
        try {
          await writeLabels(context, ring.name, shardedObject(ring.name, resource, metadata), {
            shard,
            draining: false,
          });
        } catch (error) {
          if (!hasCode(error, 404, 409)) throw error;
        }
      }
    }
  }
}
