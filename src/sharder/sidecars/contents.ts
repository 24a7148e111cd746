/** What the buckets of a sidecar ring hold, and what that weighs: namespaces, or the roots of objects. */
import type { ShardedResource } from '../../api/ring/resolved';
import type { ShardStatus } from '../../api/ring/shard-status';
import type { ShardMap } from '../../api/shares/map';
import type { Loads } from '../../placement/loads';
import type { PlannedNamespace } from '../../placement/plan';
import type { Fleet } from '../../placement/pools';
import type { Runnable } from '../../runtime/runnable';
import type { ListFailures } from '../labels/sweeper';
import type { Facts } from './step';

export interface Contents extends Runnable {
  readonly hasCounts: boolean;
  /** For each new revision of the map. */
  onMap(map: ShardMap): void;
  /** Lists these main resources. */
  count(resources: readonly ShardedResource[], startedAt: number): Promise<ListFailures>;
  /** Each with the shard that has it now. */
  placed(): readonly PlannedNamespace[];
  forStep(): Pick<Facts, 'namespaces' | 'isMeasuring' | 'load' | 'objectTypes'>;
  sizeOf(own: readonly PlannedNamespace[]): Pick<ShardStatus, 'namespaces' | 'roots'>;
  loads(fleet: Fleet): Loads;
  /** Records an Event for whatever placement cannot honour. */
  warn(fleet: Fleet): void;
}
