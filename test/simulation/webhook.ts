import { type Assignment, UNASSIGNED, assignmentOf, assignmentPatch } from '../../src/api/labels';
import { isHeldByShard, isLabelledLapsed } from '../../src/membership/lease-state';
import { type Failure, RESOURCES, type RingObject } from './api-server';
import { type Steps, Watch } from './clock';
import { LEASE_NAMESPACE, RING, SERVICE_ACCOUNT } from './ring';
import type { World } from './world';

function patched(labels: Record<string, string>, changes: Record<string, string | null>) {
  const result = { ...labels };
  for (const key in changes) {
    if (changes[key] === null) delete result[key];
    else result[key] = changes[key];
  }
  return result;
}

const labelsOf = (assignment: Assignment) => patched({}, assignmentPatch(RING, assignment));

/** The way of every write but the sharder's own: through admission, as src/sharder/admission does it, to the store. */
export class Webhook {
  isUp = true;
  readonly leaseWatch: Watch;
  private readonly readyShards = new Set<string>();
  private readonly sharedReads = new Map<string, { placement: Assignment; sentAt: number }>();
  private created = 0;

  constructor(private readonly world: World) {
    this.leaseWatch = new Watch(world.process, world.api.latencyMs);
    world.api.leases.onChange(world.process, (lease, previous) => {
      if (lease?.holder === previous?.holder && lease?.stateLabel === previous?.stateLabel) return;
      this.leaseWatch.deliver(() => {
        if (lease && isHeldByShard(lease) && !isLabelledLapsed(lease)) this.readyShards.add(lease.name);
        else this.readyShards.delete((lease ?? previous)!.name);
      });
    });
  }

  /** Creates an App, or the one child of `owner`. */
  *create(namespace: string, owner: RingObject | undefined, cameWith = UNASSIGNED): Steps<RingObject | Failure> {
    const { api, clock, core, provisos } = this.world;
    const vetted = this.isUp;
    const read = vetted ? yield* this.placementOf(namespace) : undefined;
    const knownAt = read?.sentAt ?? clock.now;
    const labels = labelsOf(cameWith);
    const changes = vetted ? core.admitCreate(RING, { labels, ownedByRingKind: !!owner }, read?.placement) : {};
    const { shard, draining } = assignmentOf(RING, patched(labels, changes));

    return yield* api.write(() => {
      if (owner && !provisos.mayWorkOn(owner)) return 'gone';
      if (owner && api.childrenOf(owner).length > 0) return 'conflict';
      const resource = RESOURCES[owner ? owner.resource.generation + 1 : 0];
      const name = `${namespace}/${resource.kind}-${++this.created}`;
      return api.objects.put({
        version: undefined,
        name,
        uid: name,
        resource,
        namespace,
        owner: owner?.uid,
        shard,
        draining,
        assignedAt: clock.now,
        unvetted: shard !== undefined && (!vetted || (!!owner?.unvetted && owner.shard !== shard)),
        graceMs: provisos.graceMs(namespace, knownAt, owner),
      });
    }, provisos.latestCreateMs);
  }

  /** An ack and a careless replace are the same request, but for who sends it. */
  *dropLabels(object: RingObject, username: string): Steps {
    const { api, clock, settings } = this.world;
    const { shard, draining } = this.admitDrop(object, username, false);
    const commit = () => {
      const assignedAt = shard === object.shard ? object.assignedAt : clock.now;
      return api.objects.put({ ...object, shard, draining, assignedAt });
    };
    yield* api.write(commit, settings.quietMs);
  }

  /** What is left of the labels after an update that has none. */
  admitDrop(old: Assignment, username: string, isNamespace: boolean): Assignment {
    const { core, settings } = this.world;
    if (!this.isUp) return UNASSIGNED;
    const members = { namespace: LEASE_NAMESPACE, serviceAccountNames: [SERVICE_ACCOUNT] };
    const ring = { name: RING, members: settings.hasMembers ? members : undefined };
    const changes = core.admitUpdate(ring, { username, isNamespace, labels: {}, oldLabels: labelsOf(old) });
    return assignmentOf(RING, patched({}, changes));
  }

  private *placementOf(namespace: string) {
    const { api, clock, core, settings } = this.world;
    const isFresh = (sentAt: number) => clock.now - sentAt < core.placementShelfLifeMs(settings.quietMs / 1000);
    const shared = this.sharedReads.get(namespace);
    const isReady = (shard: string) => this.readyShards.has(shard);
    if (shared && isFresh(shared.sentAt) && core.isSteady(shared.placement, isReady)) return shared;

    const sentAt = clock.now;
    const read = { sentAt, placement: yield* api.read(() => api.namespaces.get(namespace)!) };
    this.sharedReads.set(namespace, read);
    return isFresh(sentAt) ? read : undefined;
  }
}
