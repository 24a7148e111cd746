/** For tests that stage one sequence of events by hand, on the simulation's cluster and the sharder that ships. */
import { loadHash } from '../../src/placement/hash-ring';
import { Random } from '../support/random';
import type { Call } from './cluster/routes';
import { RING, assignmentIn } from './names';
import { DEFAULT_SETTINGS, type Settings, World } from './world';

const LATENCY_MS = 10;

export class Scenario extends World {
  /** Every request of the sharder's, but for watches. */
  readonly calls: (Call & { at: number })[] = [];
  private triggers: { matches: (call: Call) => boolean; action: () => void }[] = [];

  /** Two replicas and two shards, and an App with its children in namespace `red`, at rest on shard-a. */
  static async atRest(settings: Partial<Settings> = {}): Promise<Scenario> {
    const world = new Scenario(new Random(1), { ...DEFAULT_SETTINGS, ...settings }, await loadHash());
    world.network.latencyMs = () => LATENCY_MS;
    world.onSharderRequest = (call) => world.record(call);
    world.createRing();
    world.createNamespace('red', 'shard-a');
    void world.workload.create('red', 'user');
    for (const shard of ['shard-a', 'shard-b']) world.startShard(shard);
    world.startReplica();
    world.startReplica();
    await world.clock.advance(60_000);
    expect([world.auditor.unrest(), world.auditor.violations]).toEqual([undefined, []]);
    world.calls.length = 0;
    return world;
  }

  /** Acts once, as the sharder sends such a request. */
  when(matches: (call: Call) => boolean, action: () => void): void {
    this.triggers.push({ matches, action });
  }

  /** The shards that a Namespace and its objects are labelled with. */
  shardsIn(name: string): (string | undefined)[] {
    const all = [this.store.get('namespaces', { name }), ...this.workload.in(name)];
    return [...new Set(all.map((object) => assignmentIn(object).shard))];
  }

  condition(type: string, ring = RING) {
    return this.store.get('controllerrings', { name: ring }).status?.conditions.find((one) => one.type === type);
  }

  private record(call: Call): void {
    this.calls.push({ ...call, at: this.clock.now() });
    const due = this.triggers.filter(({ matches }) => matches(call));
    this.triggers = this.triggers.filter((trigger) => !due.includes(trigger));
    for (const { action } of due) action();
  }
}

export const readsNamespace = ({ method, resource, name }: Call) =>
  method === 'GET' && resource === 'namespaces' && !!name;
