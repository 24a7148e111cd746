/** Sequences that a safeguard exists for, and that chance seldom brings about. Each judges its own outcome. */
import type { SidecarWorld } from './world';

export const TRIALS: Record<string, (world: SidecarWorld) => void> = {
  'a release that leads and does nothing'(world) {
    const { stock, auditor } = world;
    const { release } = stock;
    stock.roll({ isIdle: true });
    world.later(50_000, () => {
      const lost = world.shards.filter((shard) => world.holderOf(shard)?.release.isIdle);
      if (lost.length > 1) auditor.report('A bad release stops', `it has taken ${lost}`);
      stock.roll(release);
    });
  },

  'a drain is taken back while a budget blocks it'(world) {
    const { auditor, clock } = world;
    world.protectedUntil = clock.now() + 15_000;
    world.cordon('stock-1', 'drain');
    auditor.allowRounds(1);
    world.later(8000, () => world.cordon('stock-1', null));
    world.later(30_000, () => {
      if (auditor.evicted.length > 0) auditor.report('Bounded evictions', 'a pod is evicted for a drain that is over');
    });
  },

  "a drain of a StatefulSet's pod above one that is not ready"(world) {
    const { auditor } = world;
    world.holderOf('stock-0')!.loseKubeletFor(70_000);
    auditor.allowRounds(1);
    world.later(45_000, () => world.cordon('stock-1', 'drain'));
    world.later(65_000, () => {
      if (auditor.evicted.length > 0) auditor.report('Bounded evictions', 'a pod is evicted that cannot come back');
    });
  },
};
