/** What an operator does with shardctl and with pools, and where a namespace may therefore come to rest. */
import { CORDON_ANNOTATION, PAUSED_ANNOTATION, pinAnnotation } from '../../../src/api/labels';
import type { Pool } from '../../../src/api/ring/pools';
import { poolOfNamespace } from '../../../src/placement/pools';
import { LEASE_NAMESPACE, RING, assignmentIn } from '../names';
import type { Cluster } from './cluster';

/** The workload whose pods are the one pool of a run. */
export const CANARY = 'canary';

export class Steering {
  constructor(private readonly world: Cluster) {}

  get pools(): Pool[] {
    return this.ring.spec.pools ?? [];
  }

  /** Returns false if the shard has no Lease. */
  cordon(name: string, value: 'true' | 'drain' | null): boolean {
    const { store } = this.world;
    const ref = { namespace: LEASE_NAMESPACE, name };
    if (!store.get('leases', ref)) return false;
    return !!store.patch('leases', ref, { metadata: { annotations: { [CORDON_ANNOTATION]: value } } });
  }

  cordonOf(name: string): string | undefined {
    return this.world.store.get('leases', { namespace: LEASE_NAMESPACE, name })?.metadata.annotations?.[
      CORDON_ANNOTATION
    ];
  }

  pause(isPaused: boolean): void {
    const annotations = { [PAUSED_ANNOTATION]: isPaused ? 'now' : null };
    this.world.store.patch('controllerrings', { name: RING }, { metadata: { annotations } });
  }

  changeSpec(spec: object): void {
    const metadata = { generation: this.ring.metadata.generation + 1 };
    this.world.store.patch('controllerrings', { name: RING }, { metadata, spec });
  }

  drawPool(): void {
    const { random } = this.world;
    this.changeSpec({ pools: [{ name: CANARY, percent: random.pick([0, 50, 100]), fallback: random.chance(0.6) }] });
  }

  /** The shards that the namespace may be on. With none, it is where it has to stay, or anywhere. */
  shardsFor({ metadata }: any, working: readonly string[], group?: string): string[] {
    if (this.cordonOf(assignmentIn({ metadata }).shard!) === 'true') return [];
    const open = working.filter((shard) => !this.cordonOf(shard));
    const pin = this.ring.spec.sharding.placement === 'Balanced' && metadata.annotations?.[pinAnnotation(RING)];
    if (open.includes(pin)) return [pin];
    if (this.pools.length === 0) return open;
    const [canaries, others] = [true, false].map((is) => open.filter((shard) => shard.startsWith(CANARY) === is));
    if (!poolOfNamespace(this.pools, metadata, group).pool) return others;
    return canaries.length > 0 || !this.pools[0].fallback ? canaries : others;
  }

  private get ring() {
    return this.world.store.get('controllerrings', { name: RING });
  }
}
