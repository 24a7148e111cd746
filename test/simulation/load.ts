/** The case that `weightBy: Load` has to meet: 30 equal namespaces on 3 shards, of which three on one do 80% of the work. */
import { shardMapName } from '../../src/api/shares/map';
import type { Cluster } from './cluster/cluster';
import type { Change } from './cluster/store';
import { RING, assignmentIn } from './names';

export const LOAD_NAMESPACES = 30;
const BUSY = 36;

export class SkewedLoad {
  /** By namespace, as a multiple of a quiet one's. */
  readonly work = new Map<string, number>();
  readonly quiet: string;

  constructor(private readonly world: Cluster & { homeOf?(namespace: string): string | undefined }) {
    const homes = Object.entries(this.homes());
    const busy = homes
      .filter(([, shard]) => shard === homes[0][1])
      .slice(0, 3)
      .map(([name]) => name);
    for (const [name] of homes) this.work.set(name, busy.includes(name) ? BUSY : 1);
    this.quiet = homes.find(([name]) => !busy.includes(name))![0];
  }

  homes(): Record<string, string> {
    const { world } = this;
    const homeOf = (one: any) => world.homeOf?.(one.metadata.name) ?? assignmentIn(one).shard!;
    return Object.fromEntries(world.store.list('namespaces').map((one) => [one.metadata.name, homeOf(one)]));
  }

  /** The busiest shard's work, divided by the mean. */
  imbalance(): number {
    const loads: Record<string, number> = {};
    for (const [name, shard] of Object.entries(this.homes())) loads[shard] = (loads[shard] ?? 0) + this.work.get(name)!;
    return (3 * Math.max(...Object.values(loads))) / [...this.work.values()].reduce((sum, one) => sum + one);
  }

  /** A quiet namespace does as much as all others together, for 30 s. */
  async burst(): Promise<void> {
    this.work.set(this.quiet, 4 * BUSY);
    await this.world.clock.advance(30_000);
    this.work.set(this.quiet, 1);
  }

  /** How many writes of Namespaces, or of a sidecar ring's map, there are meanwhile. */
  async movesDuring(period: () => Promise<unknown>): Promise<number> {
    const { store } = this.world;
    const { version } = store;
    await period();
    const isMove = ({ resource, current }: Change) =>
      resource === 'namespaces' || current?.metadata.name === shardMapName(RING);
    return store.history.slice(version).filter(isMove).length;
  }
}
