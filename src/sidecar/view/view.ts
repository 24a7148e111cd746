/** What this pod's controller sees: its shard's share, as the map had it when the controller started. */
import type { RefusalReason, SidecarReport } from '../../api/reports/sidecar';
import type { Hash, ShardMap } from '../../api/shares/map';
import type { Identity } from '../../api/roots';
import type { Runnable } from '../../runtime/runnable';
import type { Journal } from '../journal';
import type { LiveMap } from '../live-map';
import type { ResourceRequest } from '../request';
import type { SeenObject } from '../wire/codec';
import type { Exclusions } from './exclusions';
import type { Relists } from './relists';

export interface ViewOptions {
  readonly shard: string;
  readonly map: ShardMap;
  readonly hash: Hash;
  readonly journal: Journal;
  readonly liveMap: LiveMap;
}

export type Sighting = 'Listed' | 'Changed' | 'Deleted';

/** What the view says of a write. */
export interface Judgement {
  /** The namespace or the root that it is work for, if that is in this shard's share. */
  readonly key?: string;
  /** Why the write is refused, unless the ring's spec allows it. */
  readonly refusal?: RefusalReason;
}

export interface View extends Runnable {
  readonly shard: string;
  readonly exclusions: Exclusions;
  /** Whether `isUndecided` can ever be true. */
  readonly mayHaveToRead: boolean;
  readonly report: Pick<SidecarReport, 'outdated' | 'refusedRecord' | 'misowned'>;
  /** The controller starts after this. */
  whenSynced(signal: AbortSignal): Promise<void>;
  isMain(resource: string): boolean;
  /** Undefined for a list or a watch that is not filtered. */
  relistsOf(resource: string, namespace?: string): Relists | undefined;
  /** Whether `decide` has to come before `shows`. */
  isUndecided(resource: string, object: SeenObject): boolean;
  /** @param trust - a list can have thousands of objects, too many for a read each */
  decide(resource: string, objects: readonly SeenObject[], trust: 'Cache' | 'Read'): Promise<void>;
  shows(resource: string, object: SeenObject, sighting: Sighting): boolean;
  /** Of an object that was shown: the namespace or the root that it is work for, if that is in this shard's share. */
  keyOf(resource: string, object: SeenObject): string | undefined;
  /** @param created - what the body of a create says, if it can be read */
  judge(write: ResourceRequest, created: () => Identity | undefined): Promise<Judgement>;
}
