/** The sharder's part in a ring's records. Sidecars create them. */
import { type Position, shardAt } from '../../api/shares/map';
import { namespaceOfRecord, recordMetadata, recordName } from '../../api/shares/records';
import { unlessNotFound } from '../../kube/errors';
import { type Lease, leases, namespaces } from '../../kube/resource';
import type { Context } from '../context';
import type { ShardingOptions } from '../ring-kind';
import { hasSidecarOf } from './members';
import type { Sources } from './sources';
import type { Facts, RingNamespace } from './step';
import { LONGEST_MS } from './step-cache';
import { Timers } from './waits';

/**
 * The records that can be rewritten at once: unreadable ones, and those whose namespace stays on its shard. Any other
 * changes in a round.
 */
function recordsToMend({ map, hash, namespaces: all }: Facts): RingNamespace[] {
  const stays = ({ at, wanted }: RingNamespace) =>
    wanted !== undefined && shardAt(map.shares, hash, at) === shardAt(map.shares, hash, wanted);
  return map.round ? [] : all.filter((one) => one.hasUnreadableRecord || stays(one));
}

export class Records {
  private readonly timers = new Timers();

  constructor(
    private readonly context: Context,
    private readonly options: ShardingOptions,
    private readonly sources: Sources,
    private readonly namespace: string,
  ) {}

  /** Mends records, and deletes those that no pod goes by. */
  async keep(facts: Facts): Promise<void> {
    if (facts.map.recordsSince === undefined) return;
    const { sources, timers, options } = this;
    const stored = new Map([...sources.records.values()].map((one) => [namespaceOfRecord(one.metadata.name), one]));
    for (const { name, at, wanted = at } of recordsToMend(facts)) await this.write(name, wanted, stored.get(name));

    // A pod reads a record only for a namespace's first object. So a pod that started after the Namespace had gone has
    // never used the record.
    timers.advance(facts.now);
    const pods = [...sources.pods.values()].filter(({ metadata }) => hasSidecarOf(options.ring.name, metadata));
    const oldestMs = Math.max(0, ...pods.map(({ metadata }) => timers.elapsed(metadata.uid)));
    // The timers can be off by the time between two calls.
    const marginMs = LONGEST_MS.atRest;
    for (const [name, record] of stored) {
      if (options.namespaces.get(name)) continue;
      if (timers.elapsed(`${name} ${record.metadata.resourceVersion}`) > oldestMs + marginMs)
        await this.delete(name, record);
    }
  }

  /** @param read - the record, if the write is to be conditional on it */
  async write(name: string, at: Position, read?: Lease): Promise<void> {
    const { client } = this.context;
    const { ring } = this.options;
    const ref = { namespace: this.namespace, name: recordName(ring.name, name) };
    const stored = (read ?? (await unlessNotFound(client.get(leases, ref))))?.metadata;
    const metadata = { ...stored, ...ref, ...recordMetadata(ring.name, name, at, stored?.annotations) };
    await (stored ? client.replace(leases, { metadata }) : client.create(leases, { metadata }));
  }

  private async delete(name: string, record: Lease): Promise<void> {
    const { client } = this.context;
    if (await unlessNotFound(client.get(namespaces, { name }))) return;
    await unlessNotFound(client.delete(leases, record.metadata));
  }
}
