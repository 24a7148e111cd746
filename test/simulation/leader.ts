import { isLive } from '../../src/membership/membership';
import { isStray } from '../../src/api/labels';
import { type Namespace, RESOURCES, type RingObject } from './api-server';
import { Process, type Steps, Watch } from './clock';
import { LeaseKeeper } from './lease-keeper';
import { Mover } from './mover';
import type { World } from './world';

/**
 * One term of a sharder, which starts with no memory. It says which namespaces to look at and where they should go:
 * src/sharder/leader/{namespace-sharding,planner,strays}.ts, with the world's wishes in place of a placement.
 */
export class Leader {
  readonly process: Process;
  readonly leases: LeaseKeeper;
  readonly movers = new Map<string, Mover>();
  readonly namespaceWatch: Watch;
  readonly strayWatch: Watch;
  private readonly cachedRecords = new Map<string, Namespace>();
  private readonly plannedRecords = new Map<string, Namespace>();
  private standings = '';

  constructor(private readonly world: World) {
    const { api, clock } = world;
    this.process = new Process(clock);
    this.namespaceWatch = new Watch(this.process, api.latencyMs);
    this.strayWatch = new Watch(this.process, api.latencyMs);
    this.leases = new LeaseKeeper(world, this.process, () => this.onMembership());
    this.leases.start();

    for (const record of api.namespaces.list()) {
      this.movers.set(record.name, new Mover(world, this, record.name));
      this.onNamespace(record);
    }
    api.namespaces.onChange(this.process, (record) => this.namespaceWatch.deliver(() => this.onNamespace(record!)));
    api.objects.onChange(this.process, (object) => object && this.reportIfHomeless(object));
    this.process.start(this.sweep());
  }

  track(record: Namespace): void {
    this.plannedRecords.set(record.name, record);
    this.plan();
  }

  plan(): void {
    const { ready, standingOf } = this.leases.membership;
    for (const { name, shard } of this.plannedRecords.values()) {
      const mover = this.movers.get(name)!;
      const wish = this.world.wishes.get(name)!;
      const isHomeless = shard === undefined || !isLive(standingOf(shard));
      const refuge = isHomeless ? ready[0] : undefined;
      const target = ready.includes(wish) && wish !== shard ? wish : refuge;
      if (target === mover.target) continue;
      const hasArrived = target === undefined && mover.target === shard;
      mover.target = target;
      if (!hasArrived) mover.look();
    }
  }

  *sweep(): Steps {
    const { api } = this.world;
    for (const swept of RESOURCES) {
      const objects = yield* api.read(() => api.objects.list(({ resource }) => resource === swept));
      for (const object of objects) this.inspect(object);
    }
    this.leases.mayRelease = true;
  }

  private onMembership(): void {
    const { ready, live } = this.leases.membership;
    this.plan();
    const standings = `${ready}/${live}`;
    if (standings === this.standings) return;
    this.standings = standings;
    for (const mover of this.movers.values()) mover.revisit();
    // The watch starts over with a new selector.
    this.strayWatch.restart();
    for (const object of this.world.api.objects.list()) this.reportIfHomeless(object);
  }

  private onNamespace(record: Namespace): void {
    const previous = this.cachedRecords.get(record.name);
    this.cachedRecords.set(record.name, record);
    this.track(record);
    const mover = this.movers.get(record.name)!;
    const changed = record.shard !== previous?.shard || record.draining !== previous?.draining;
    if (changed && (record.draining || previous)) mover.look();
  }

  private reportIfHomeless(object: RingObject): void {
    if (!this.leases.membership.live.includes(object.shard!)) this.strayWatch.deliver(() => this.inspect(object));
  }

  private inspect(object: RingObject): void {
    const { shard, namespace } = object;
    if (!isStray(object, this.cachedRecords.get(namespace)!)) return;
    if (shard !== undefined && !isLive(this.leases.membership.standingOf(shard))) this.leases.claim(namespace, [shard]);
    this.movers.get(namespace)!.look();
  }
}
