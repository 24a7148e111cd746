import { pinAnnotation, weightAnnotation } from '../../api/labels';
import { listSome, quote } from '../../api/validation';
import { loadsOf } from '../../placement/loads';
import type { Fleet } from '../../placement/pools';
import type { RingEvents } from '../rings/events';
import type { ServedRing } from '../rings/served-ring';
import type { CoveredNamespace, CoveredNamespaces } from './covered-namespaces';

/** Records an Event for each pin, weight, pool and namespace that placement cannot honour. */
export function warnOfWhatCannotBeHonoured(
  events: RingEvents,
  ring: ServedRing,
  membership: Fleet,
  namespaces: CoveredNamespaces,
): void {
  if (membership.ready.length === 0) return;
  const all = [...namespaces.all.values()];
  for (const { name, pin, badWeight } of all) {
    if (pin !== undefined && !membership.live.includes(pin)) {
      const advice = `correct or remove ${pinAnnotation(ring.name)}`;
      events.warn(ring, 'PinIgnored', `Namespace ${name} is pinned to ${quote(pin)}, which is no shard: ${advice}.`);
    }
    if (badWeight !== undefined) {
      const advice = `set ${weightAnnotation(ring.name)} to a number from 0 to 1e12`;
      events.warn(ring, 'WeightIgnored', `Namespace ${name} has the weight ${quote(badWeight)}: ${advice}.`);
    }
  }
  warnOfPools(events, ring, all);
  if (ring.sharding.placement !== 'Balanced') return;
  const fix = ring.spec.sidecar ? ' To spread it over all shards, set the key to Object.' : '';
  for (const name of loadsOf(all, membership.ready, membership).oversized) {
    const message = `Namespace ${name} has more work than one shard should have, and more shards will not relieve it.${fix}`;
    events.warn(ring, 'NamespaceOversized', message);
  }
}

function warnOfPools(events: RingEvents, ring: ServedRing, all: readonly CoveredNamespace[]): void {
  if (all.length === 0) return;
  for (const { name } of ring.pools) {
    const own = all.filter(({ pool }) => pool === name);
    if (own.length === 0) {
      const advice = 'check its namespaceSelector and its percent, and that no other pool takes them first';
      events.warn(ring, 'PoolEmpty', `Pool ${name} has no namespace, so its shards are idle: ${advice}.`);
    }
    for (const other of new Set(own.flatMap(({ overlapsWith }) => overlapsWith ?? []))) {
      const shared = listSome(own.filter(({ overlapsWith }) => overlapsWith === other).map((one) => one.name));
      events.warn(ring, 'PoolsOverlap', `Pools ${name} and ${other} both select ${shared}. The first serves them.`);
    }
  }
}

/** A platform's own Namespace may refuse every write. While it has nothing to serve, that is no fault of the ring. */
export function noteSkipped(events: RingEvents, ring: ServedRing, { message }: Error): void {
  events.inform(ring, 'NamespaceSkipped', `${message}. It has none of the ring's objects, and is skipped.`);
}
