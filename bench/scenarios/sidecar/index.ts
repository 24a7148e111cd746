import type { Scenario } from '../../scenario';
import type { Size } from '../../sizes';
import { rootCapacity, rootEvents, rootMemory } from './by-object';
import { capacity } from './capacity';
import { creates } from './creates';
import { events } from './events';
import { failover } from './failover';
import { memory } from './memory';
import { newNamespace, rollout } from './pauses';
import { price } from './price';
import { proxy } from './proxy';

/** `new-namespace` and `rollout` share their clusters, and `proxy`, `events` and `memory` share one in this order. */
export const SIDECAR_SCENARIOS: Record<string, (size: Size) => Scenario> = {
  'sidecar-creates': creates,
  'sidecar-failover': failover,
  'sidecar-new-namespace': newNamespace,
  'sidecar-rollout': rollout,
  'sidecar-proxy': proxy,
  'sidecar-events': events,
  'sidecar-memory': memory,
  'sidecar-capacity': capacity,
  'sidecar-root-capacity': rootCapacity,
  'sidecar-root-events': rootEvents,
  'sidecar-root-memory': rootMemory,
  'sidecar-price': price,
};
