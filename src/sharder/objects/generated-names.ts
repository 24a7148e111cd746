import { shardLabel } from '../../api/labels';
import { resourceId } from '../../api/ring';
import { isExcludedNamespace } from '../../api/topology';
import { admitObject, objectKey } from './step';
import { hasCode } from '../../kube/errors';
import { WorkQueue } from '../../runtime/queue';
import type { ObjectMeta } from '../../kube/resource';
import { onAbort } from '../../runtime/signals';
import { type Context, warnOnError } from '../context';
import type { Ring, ShardedResource } from '../rings/catalog';
import type { KnownShards } from '../leases/known-shards';

interface Place {
  readonly ring: Ring;
  readonly resource: ShardedResource;
  readonly namespace: string | undefined;
  readonly pausesMs: number[];
}

/** Before each look. The object is stored only after we have answered, and other webhooks may come first. */
const PAUSES_MS = [100, 400, 2000] as const;

/**
 * Under the Object key, an object made with `generateName` has no key at admission. This finishes its admission a
 * moment later, which the leader could do only where it may watch.
 */
export class NamelessObjects {
  private readonly places = new Map<string, Place>();
  private readonly queue: WorkQueue;

  constructor(
    private readonly context: Context,
    private readonly shards: KnownShards,
  ) {
    this.queue = new WorkQueue({
      concurrency: 4,
      backoff: { initialMs: 0, maxMs: 0 },
      process: (key) => this.look(key),
      // A look that fails is reported, and the next one is its retry.
      onError: () => undefined,
    });
    onAbort(context.signal, () => void this.queue.stop());
  }

  expect(ring: Ring, resource: ShardedResource, namespace: string | undefined): void {
    const key = `${ring.name}/${resourceId(resource)}/${namespace}`;
    const [first, ...pausesMs] = PAUSES_MS;
    this.places.set(key, { ring, resource, namespace, pausesMs });
    this.queue.addAfter(key, first);
  }

  private async look(key: string): Promise<number | undefined> {
    const place = this.places.get(key);
    if (!place) return undefined;
    await this.label(place).catch(warnOnError(this.context, 'cannot label a new object'));
    const latest = this.places.get(key);
    const pauseMs = latest === place ? place.pausesMs.shift() : PAUSES_MS[0];
    if (pauseMs === undefined) this.places.delete(key);
    return pauseMs;
  }

  private async label({ ring, resource, namespace }: Place): Promise<void> {
    const { client, metrics } = this.context;
    const query = { namespace, labelSelector: `!${shardLabel(ring.name)}`, metadataOnly: true };
    const isCovered = ({ labels }: ObjectMeta) => !isExcludedNamespace(ring.namespaceSelector, resource, labels);
    for await (const { items } of client.pages(resource, query)) {
      for (const { metadata } of items.filter((object) => object.metadata.generateName && isCovered(object.metadata))) {
        const target = this.shards.shardFor(ring, objectKey(ring.resources, resource, metadata) ?? '');
        if (target === undefined) return;
        try {
          await client.patchLabels(resource, metadata, admitObject(ring.name, metadata.labels, target));
          metrics.assignments.inc({ controllerring: ring.name, group: resource.group, resource: resource.resource });
        } catch (error) {
          if (!hasCode(error, 404, 409)) throw error;
        }
      }
    }
  }
}
