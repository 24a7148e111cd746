import { shardLabel } from '../../../src/api/labels';
import { ringHolder } from '../../../src/api/ring/sidecar';
import { reservationName } from '../../../src/api/shares/leases';
import { CLUSTER_FAULTS } from '../cluster/faults';
import type { Call } from '../cluster/routes';
import { CANARY } from '../cluster/steering';
import { CHAIN, LEASE_NAMESPACE, RING, TENANT_LABEL } from '../names';
import { ELECTION_LEASE } from './controller';
import { Original } from './original';
import type { Pod } from './pod';
import { GROUP_LABEL, MAP_REF, POOL_LABEL, type SidecarWorld, claimRef } from './world';

/** Returns false if there is nothing for it to strike now. */
export type Fault = (world: SidecarWorld) => unknown;

const MOST = { apps: 12, namespaces: 10, replicas: 4 };
/** Each shard gives once, the pool's too. */
export const REBALANCING = MOST.replicas + 1;

const someNamespace = ({ store, random }: SidecarWorld): string => random.pick(store.list('namespaces')).metadata.name;
/** From a moment to longer than any Lease lasts. */
const someTimeMs = ({ random }: SidecarWorld) => random.between(1, random.pick([500, 5000, 50_000]));

/** A change, and how many rounds it may take. */
const costing =
  (rounds: number, change: Fault): Fault =>
  (world) =>
    change(world) !== false && world.auditor.allowRounds(rounds);

/** A fault of one pod that has started, and which lasts `ms`. */
function podFault(strike: (pod: Required<Pod>, ms: number, world: SidecarWorld) => unknown): Fault {
  return (world) => {
    const started = world.pods.filter(({ proxy, controller }) => proxy?.process.isAlive && controller?.process.isAlive);
    return started.length > 0 && strike(world.random.pick(started) as Required<Pod>, someTimeMs(world), world);
  };
}

/** One that can cost the pod its shard, and leave the shard without a pod for longer than `rejoinSeconds`. */
const leaseFault = (strike: Parameters<typeof podFault>[0]): Fault =>
  podFault((pod, ms, world) => {
    world.auditor.podsAreDisturbedFor(ms);
    allowForVacancy(world);
    return strike(pod, ms, world);
  });

function allowForVacancy({ auditor, settings }: SidecarWorld): void {
  if (settings.rejoinMs > 0) auditor.allowRounds(1 + REBALANCING);
}

function cutOff(pod: Pod, ms: number, { clock }: SidecarWorld): void {
  pod.cutOffUntil = Math.max(pod.cutOffUntil, clock.now() + ms);
  pod.proxy?.connection.cutOffFor(ms);
  for (const watch of pod.proxy?.upstream.watches ?? []) watch.end('reset');
}

function stopSharderFor(ms: number, world: SidecarWorld): boolean {
  if (!world.leader) return false;
  world.stopSharder();
  world.auditor.leaderIsDisturbedFor(ms + world.settings.leaderLeaseSeconds * 1300);
  for (const delayMs of [ms, ms + 1000]) world.later(delayMs, () => world.startReplica());
  return true;
}

function createNamespace(world: SidecarWorld, name: string): void {
  const { random, store } = world;
  const labels = {
    [TENANT_LABEL]: 'true',
    ...(random.chance(0.3) && { [GROUP_LABEL]: random.pick(['red', 'blue']) }),
    ...(random.chance(0.3) && { [POOL_LABEL]: CANARY }),
  };
  store.create('namespaces', { metadata: { name, labels } });
  world.createApp(name);
}

/** What users do in every run. None of it may cost a round, unless it leaves a shard idle. */
export const TRAFFIC: Record<string, Fault> = {
  create: (world) => world.objects(CHAIN[0]).length < MOST.apps && world.createApp(someNamespace(world)),

  delete(world) {
    const resource = world.random.pick(CHAIN);
    const object = world.random.pick(world.objects(resource));
    return !!object && world.delete(resource, object);
  },

  'new namespace': (world) =>
    world.store.list('namespaces').length < MOST.namespaces && createNamespace(world, `new-${world.store.version}`),
};

/** What operators and tenants do. Each run has some of these. */
export const CHANGES: Record<string, Fault> = {
  'scale-out': costing(2 * REBALANCING, ({ stock, random, originals }) => {
    // Unsharded replicas are the user's to scale.
    if (stock.replicas === MOST.replicas || originals.some(({ process }) => process.isAlive)) return false;
    stock.scale(random.between(stock.replicas + 1, MOST.replicas));
  }),

  'scale-in': costing(
    2 * REBALANCING,
    ({ stock, random }) => stock.replicas > 1 && stock.scale(random.between(1, stock.replicas - 1)),
  ),

  'scale to zero and back': costing(2 * REBALANCING, (world) => {
    const { stock, random, originals } = world;
    if (stock.replicas === 0 || originals.some(({ process }) => process.isAlive)) return false;
    stock.scale(0);
    world.later(someTimeMs(world), () => stock.scale(random.between(1, 3)));
  }),

  rollout(world) {
    world.stock.roll({ bootMs: world.random.pick([0, 0, 8000]) });
    allowForVacancy(world);
  },

  rollback(world) {
    const { stock, random } = world;
    const { release } = stock;
    if (release.exits) return false;
    // An ordered StatefulSet never replaces a pod that is not ready.
    const mayBreak = world.settings.strategy !== 'Ordered';
    stock.roll({ exits: mayBreak ? random.pick([undefined, 'after one request'] as const) : undefined });
    world.later(random.between(1000, 40_000), () => stock.roll(release));
    allowForVacancy(world);
  },

  pin: costing(
    2,
    (world) => world.shards.length > 0 && world.pin(someNamespace(world), world.random.pick(world.shards)),
  ),

  group: costing(2, (world) =>
    world.label(someNamespace(world), { [GROUP_LABEL]: world.random.pick(['red', 'blue']) }),
  ),

  'restless tenant': costing(4, (world) => {
    const name = someNamespace(world);
    for (let turn = 0; turn < 8; turn++)
      world.later(5000 * turn, () => world.label(name, { [GROUP_LABEL]: `team-${turn}` }));
  }),

  cordon: costing(1 + REBALANCING, (world) => {
    const { random } = world;
    const shard = random.pick(world.shards);
    if (!shard || !world.cordon(shard, random.pick(['true', 'drain'] as const))) return false;
    if (random.chance(0.6)) world.later(someTimeMs(world), () => world.cordon(shard, null));
  }),

  pause(world) {
    world.steering.pause(true);
    world.later(someTimeMs(world), () => world.steering.pause(false));
  },

  'pool by percent': costing(2 * REBALANCING, (world) =>
    world.setPool({ percent: world.random.pick([0, 50, 100]), fallback: world.random.chance(0.6) }),
  ),

  'pool by selector': costing(3 * REBALANCING, (world) => {
    world.setPool({ namespaceSelector: { matchLabels: { [POOL_LABEL]: CANARY } }, fallback: world.random.chance(0.6) });
    const name = someNamespace(world);
    world.later(someTimeMs(world), () => world.label(name, { [POOL_LABEL]: CANARY }));
  }),

  'pool removed': costing(2 * REBALANCING, ({ canary, steering }) => {
    if (!canary) return false;
    steering.changeSpec({ pools: [] });
    canary.scale(0);
  }),

  'rules changed': costing(3 * REBALANCING, (world) => {
    const rule = world.random.pick(['hasSelector', 'hasGroups'] as const);
    world.settings[rule] = !world.settings[rule];
    world.steering.changeSpec(world.rules);
  }),

  'namespace leaves': costing(2, (world) => {
    const name = someNamespace(world);
    if (!world.settings.hasSelector) return false;
    world.label(name, { [TENANT_LABEL]: 'false' });
    if (world.random.chance(0.5)) world.later(someTimeMs(world), () => world.label(name, { [TENANT_LABEL]: 'true' }));
  }),

  'namespace joins': costing(1, (world) => {
    const { store, random, settings } = world;
    if (!settings.hasSelector || store.list('namespaces').length >= MOST.namespaces) return false;
    const name = `late-${store.version}`;
    store.create('namespaces', { metadata: { name, labels: {} } });
    store.create(CHAIN.at(-1)!, { metadata: { namespace: name, generateName: 'root-ca-' } });
    if (random.chance(0.3)) world.createApp(name);
    world.later(someTimeMs(world), () => world.label(name, { [TENANT_LABEL]: 'true' }) && world.createApp(name));
  }),

  're-created Namespace': costing(1, (world) => {
    if (world.store.list('namespaces').length === 1) return false;
    const name = someNamespace(world);
    world.deleteNamespace(name);
    world.later(world.random.pick([1, 1, 2000, 20_000]), () => createNamespace(world, name));
  }),
};

/** Each run has some of these too. */
export const FAULTS: Record<string, Fault> = {
  ...CLUSTER_FAULTS,

  'API server down'(world) {
    if (CLUSTER_FAULTS['API server down'](world) === false) return false;
    const ms = world.network.downUntil - world.clock.now();
    world.auditor.podsAreDisturbedFor(ms);
    for (const pod of world.running) cutOff(pod, ms, world);
  },

  'late commits'(world) {
    CLUSTER_FAULTS['late commits'](world);
    world.auditor.podsAreDisturbedFor(0);
  },

  'no sharder': (world) => stopSharderFor(someTimeMs(world), world),

  'sharder dies within a round'(world) {
    const strike = () => {
      if (world.map?.round && world.store.listeners.delete(strike) && world.isInjectingFaults)
        stopSharderFor(someTimeMs(world), world);
    };
    world.store.listeners.add(strike);
  },

  /** It goes on seeing a shard without a pod, after the next pod has claimed it. */
  "sharder's Leases stall at a release": leaseFault((pod, _, world) => {
    const { store, leader, clock } = world;
    const watch = [...(leader?.connection.watches ?? [])].filter(({ resource }) => resource === 'leases');
    const strike = () => {
      if (world.running.has(pod) || !store.listeners.delete(strike)) return;
      clock.after(200, () => watch.forEach(({ stream }) => stream.stall(14_000)));
      world.auditor.leaderIsDisturbedFor(15_000);
    };
    store.listeners.add(strike);
    pod.terminate();
  }),

  /** The next pod is paused between its read of the map and its claim, and no sharder is there when it goes on. */
  'claim races a new map': leaseFault((pod, _, world) => {
    const { clock, requestListeners, random } = world;
    const strike = ({ method, name }: Call) => {
      const next = world.pods.find(({ proxy }) => proxy && !proxy.view);
      if (method !== 'GET' || name !== MAP_REF.name || !next) return;
      const ms = random.between(5000, 40_000);
      requestListeners.delete(strike);
      next.proxy!.process.frozenUntil = clock.now() + ms;
      world.auditor.podsAreDisturbedFor(ms);
      world.later(ms, () => stopSharderFor(5000, world));
    };
    requestListeners.add(strike);
    pod.terminate();
  }),

  'pod deleted': podFault((pod, _, world) => {
    pod.terminate();
    allowForVacancy(world);
  }),

  'pod deleted by force': leaseFault((pod, ms) => {
    pod.loseKubeletFor(ms);
    pod.forceDelete();
  }),

  'kubelet stalled': podFault((pod, ms, world) => {
    pod.loseKubeletFor(ms);
    allowForVacancy(world);
  }),

  'node lost': leaseFault((pod, ms) => pod.loseNode(2 * ms)),

  'node cut off': leaseFault((pod, ms, world) => {
    pod.loseKubeletFor(ms);
    cutOff(pod, ms, world);
  }),

  'pod paused': leaseFault(({ proxy, controller }, ms, { clock }) => {
    for (const { process } of [proxy, controller]) process.frozenUntil = clock.now() + ms;
  }),

  /** As when its own token is refused: the controller's requests still get through. */
  'sidecar cut off': leaseFault(({ proxy }, ms) => proxy.connection.cutOffFor(ms)),
  'sidecar killed': leaseFault((pod, _, { settings, auditor }) => {
    // In a ring by object, the next sidecar asks for a new pod.
    if (settings.auditsObjects) auditor.allowRounds(1);
    pod.killSidecar();
  }),
  'sidecar frozen': leaseFault(({ proxy: { process } }, ms) => (process.frozenUntil = process.now() + ms)),
  'controller killed': podFault((pod) => pod.endController()),
  'controller frozen': leaseFault(({ controller: { process } }, ms) => (process.frozenUntil = process.now() + ms)),

  'stalled informer': podFault(({ controller }, _, { random }) =>
    random.pick(controller.informers).stream.stall(random.between(500, 8000)),
  ),

  "sidecar's watch stalled"({ running, random }) {
    const { upstream, connection } = random.pick([...running])?.proxy ?? {};
    const watch = random.pick([...(upstream?.watches ?? []), ...(connection?.watches ?? [])]);
    return !!watch && watch.stream.stall(random.between(500, 15_000));
  },

  "sidecar's watch expired": podFault(({ proxy }, _, { random }) => {
    const watch = random.pick([...proxy.upstream.watches]);
    return !!watch && watch.end(random.pick(['expired', 'reset']));
  }),

  'write into any namespace': podFault(({ controller }, _, world) => {
    const app = world.random.pick(world.objects(CHAIN[0]));
    return !!app && controller.isWorking && controller.touch(CHAIN[0], app);
  }),

  'Lease deleted': costing(REBALANCING, ({ store, random, shards, auditor }) => {
    const shard = random.pick(shards) ?? '';
    const ref = random.chance(0.8) ? claimRef(shard) : { namespace: LEASE_NAMESPACE, name: reservationName(shard) };
    auditor.podsAreDisturbedFor(0);
    return !!store.get('leases', ref) && store.delete('leases', ref);
  }),

  'map deleted': costing(
    3 * REBALANCING,
    ({ store }) => !!store.get('configmaps', MAP_REF) && store.delete('configmaps', MAP_REF),
  ),

  'stale shard label': (world) => world.label(someNamespace(world), { [shardLabel(RING)]: 'nobody' }),

  'evictions blocked': costing(
    2,
    (world) => (world.protectedUntil = world.clock.now() + world.random.between(5000, 90_000)),
  ),

  'pods unschedulable'(world) {
    world.unschedulableUntil = world.clock.now() + world.random.between(1000, 100_000);
    allowForVacancy(world);
  },

  /** It tries for the controller's real Lease for a while, as one that somebody starts by hand. */
  'unsharded replica'(world) {
    // Until the ring has taken the Lease over, the controllers' own election is all that there is, as without a ring.
    const isRings = world.store.get('leases', ELECTION_LEASE)?.spec?.holderIdentity === ringHolder(RING);
    if (!world.sidecarSpec.leaderElectionLease && !isRings) return false;
    const original = new Original(world);
    const end = () => original.stop().then(() => (original.process.isAlive = false));
    world.later(world.random.between(3000, 40_000), () => void end());
  },
};
