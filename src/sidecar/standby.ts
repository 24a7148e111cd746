/**
 * The sidecar in the pods that serve a member's webhooks. Their controller sees everything, and has to stay a second
 * replica that never leads.
 */
import { resourceId } from '../api/ring/schema';
import { ringResources } from '../api/ring/topology';
import { isNamedAfter } from '../kube/lease';
import { type Write, describeWrite } from './fence';
import { CONFIGURATION, type Settings } from './settings';

export class Standby {
  private readonly sharded: ReadonlySet<string>;

  constructor(private readonly settings: Settings) {
    this.sharded = new Set(ringResources(settings).map(resourceId));
  }

  /** Only a lock that the ring lists, or the pod's own heartbeat, is sure to be no election. */
  mayTake(lease: string): boolean {
    const { sidecar, podName } = this.settings;
    return sidecar.passedLeases?.includes(lease) === true || isNamedAfter(lease, podName);
  }

  /** It may keep its certificate and its webhook configurations, as any replica does. Tenants' objects are the shards'. */
  refusalOf(write: Write): string | undefined {
    const isOwn = write.namespace === this.settings.namespace && CONFIGURATION.includes(resourceId(write));
    const isShards = this.sharded.has(resourceId(write)) && !isOwn;
    return isShards ? `refused to ${describeWrite(write)}: this pod only serves webhooks, and is no shard` : undefined;
  }
}
