import { RING_LABEL, drainLabel, pinAnnotation, shardLabel } from '../../src/api/labels';
import { heldSpec } from '../../src/kube/lease';
import { admit } from './cluster/admission';
import { CLUSTER_FAULTS } from './cluster/faults';
import { DENIALS, type Effect } from './cluster/neighbours';
import { CANARY } from './cluster/steering';
import { CHAIN, LEASE_NAMESPACE, RING, SHARD_NAMES, TENANT_LABEL, assignmentIn, groupResource } from './names';
import type { Shard } from './shard';
import { isMain } from './workload';
import type { World } from './world';

/** Returns false if there is nothing for it to strike now. */
type Fault = (world: World) => unknown;

const MOST_APPS = 4;

const someNamespace = ({ store, random }: World) => random.pick(store.list('namespaces'));
/** Half of the time the newest, of which the others know least. */
const someObject = ({ workload, random }: World) =>
  random.pick([...workload.objects.values()].slice(random.pick([0, -1])));
const hasRoom = ({ store }: World) => store.list('apps').length < MOST_APPS;

/** More often than not, one that has a namespace or is about to. */
function someWorkingShard(world: World): Shard | undefined {
  const { random, shards } = world;
  const namespace = someNamespace(world);
  const { shard: home } = assignmentIn(namespace);
  const shard = shards.get(
    random.pick([home, home, namespace.metadata.annotations?.[pinAnnotation(RING)], random.pick(SHARD_NAMES)]),
  );
  return shard?.isWorking ? shard : undefined;
}

function restart(world: World, name: string): void {
  if (!world.shards.get(name)!.process.isAlive) world.startShard(name);
}

function shardDeath(end: (shard: Shard) => void): Fault {
  return (world) => {
    const { clock, random } = world;
    const shard = someWorkingShard(world);
    if (!shard) return false;
    end(shard);
    const downMs = random.between(1, random.pick([300, 3000, 20_000]));
    if (random.chance(0.6)) clock.after(downMs, () => world.isInjectingFaults && restart(world, shard.name));
  };
}

function forAWhile({ clock, random }: World, end: () => void): void {
  clock.after(random.between(100, random.pick([3000, 30_000])), end);
}

/** What users do in every run. */
export const TRAFFIC: Record<string, Fault> = {
  create(world) {
    const { name } = someNamespace(world).metadata;
    // Admission turns to its cache only when requests follow each other closely.
    for (const delayMs of world.random.pick([[0], [0], [0, 100, 200]])) {
      world.clock.after(delayMs, () => hasRoom(world) && void world.workload.create(name, 'user'));
    }
    return hasRoom(world);
  },

  delete(world) {
    const object = someObject(world);
    if (!object) return false;
    const shard = world.shards.get(assignmentIn(object).shard!);
    if (shard?.busyWith.has(object.metadata.uid)) world.note('delete in mid-reconcile');
    world.workload.delete(object);
  },

  pin(world) {
    world.pin(someNamespace(world).metadata.name, world.random.pick(SHARD_NAMES));
  },
};

/** Each run has some of these. */
export const FAULTS: Record<string, Fault> = {
  ...CLUSTER_FAULTS,

  'shard killed': shardDeath((shard) => shard.kill()),
  'shard cut off': shardDeath((shard) => (shard.isCutOff = true)),
  'shard leaves': shardDeath((shard) => shard.leave()),

  'shard back at once'(world) {
    const shard = someWorkingShard(world);
    if (!shard) return false;
    shard.leave();
    world.clock.after(world.random.between(1, 100), () => restart(world, shard.name));
  },

  'same-name restart'(world) {
    const stopped = world.random.pick([...world.shards.values()].filter(({ process }) => !process.isAlive));
    return stopped ? restart(world, stopped.name) : false;
  },

  'Lease deleted'({ store, provisos, random }) {
    const lease = store.get('leases', { namespace: LEASE_NAMESPACE, name: random.pick(SHARD_NAMES) });
    const { name } = lease?.metadata ?? {};
    if (!lease || lease.spec.holderIdentity !== name || !provisos.mayDeleteLease(name)) return false;
    store.delete('leases', lease.metadata);
  },

  /** From now on, a Lease of another ring is renewed just before each write of the sharder's to it. */
  'conflicts in another ring'(world) {
    const { clock, store } = world;
    const ref = { namespace: 'other-system', name: 'contended' };
    if (store.get('leases', ref)) return false;
    const spec = () => heldSpec(undefined, ref.name, 3600, clock.date());
    store.create('controllerrings', {
      metadata: { name: 'other', generation: 1 },
      spec: { resources: [groupResource('services')] },
    });
    store.create('leases', { metadata: { ...ref, labels: { [RING_LABEL]: 'other' } }, spec: spec() });
    world.refuses = ({ method, name }) =>
      void (method === 'PUT' && name === ref.name && store.patch('leases', ref, { spec: spec() }));
  },

  'stale shard cache'(world) {
    const shard = someWorkingShard(world);
    return shard ? world.random.pick(shard.watches).stall(world.random.between(500, 8000)) : false;
  },

  'label writes lost'({ network, clock, random }) {
    network.lostWrites = {
      resource: random.pick(CHAIN),
      until: clock.now() + random.between(100, random.pick([3000, 60_000])),
    };
  },

  'webhook unreachable'(world) {
    if (!world.isWebhookReachable) return false;
    world.isWebhookReachable = false;
    world.clock.after(world.random.between(100, 3000), () => (world.isWebhookReachable = true));
  },

  'replace that drops labels'(world) {
    const object = someObject(world);
    return !!object && world.provisos.mayDropLabels(object) && void world.workload.dropLabels(object, 'gitops', true);
  },

  async 'replaced Namespace'(world) {
    const old = someNamespace(world);
    const labels = { [TENANT_LABEL]: old.metadata.labels[TENANT_LABEL] };
    const steering = Object.entries(old.metadata.annotations ?? {}).filter(([key]) => !/^(shard|drain)\./.test(key));
    const bare = { ...old.metadata, labels, annotations: Object.fromEntries(steering) };
    const { wasChecked, ...maps } = await admit(world, 'namespaces', 'gitops', { metadata: bare }, old);
    const isCurrent = world.store.get('namespaces', old.metadata) === old;
    if (wasChecked && isCurrent) world.store.replace('namespaces', { metadata: { ...bare, ...maps } });
  },

  're-created Namespace'(world) {
    const { name } = someNamespace(world).metadata;
    for (const object of world.workload.in(name)) world.workload.delete(object);
    world.store.delete('namespaces', { name });
    world.createNamespace(name, world.random.pick(SHARD_NAMES));
  },

  'Namespace unselected for a moment'(world) {
    const { name } = someNamespace(world).metadata;
    world.select(name, false);
    world.clock.after(world.random.between(1, 100), () => world.select(name, true));
  },

  // In a run with this fault, the shards also copy each owner's labels to its child.
  'copied labels'(world) {
    const { random, workload } = world;
    const shard = random.pick([...SHARD_NAMES, 'shard-of-old']);
    const labels = { [shardLabel(RING)]: shard, ...(random.chance(0.3) && { [drainLabel(RING)]: 'true' }) };
    return hasRoom(world) && void workload.create(someNamespace(world).metadata.name, 'user', undefined, labels);
  },

  'Namespace out of the ring for a while'(world) {
    const { clock, random } = world;
    const { name } = someNamespace(world).metadata;
    world.select(name, false);
    if (random.chance(0.7)) clock.after(random.between(100, 8000), () => world.select(name, true));
  },

  'object refuses'(world) {
    const { random } = world;
    const object = random.chance(0.2) ? someNamespace(world) : someObject(world);
    const effect = random.pick([...Object.keys(DENIALS), 'reverts']) as Effect;
    return !!object && forAWhile(world, world.neighbours.add(object.metadata, effect));
  },

  // No longer than the promises allow a write to take. Longer ones are in test/sharder/namespaces/neighbours.test.ts.
  'slow webhook'(world) {
    const { random, settings } = world;
    if (settings.faults.includes('late commits')) return false;
    const subject = (random.chance(0.5) && someObject(world)?.metadata) || {
      namespace: someNamespace(world).metadata.name,
    };
    forAWhile(world, world.neighbours.add(subject, { hangsMs: random.between(300, settings.quietMs - 200) }));
  },

  'hot object'(world) {
    const object = world.random.chance(0.3) ? undefined : someObject(world);
    const resource = object ? world.workload.factsOf(object).resource : 'namespaces';
    void world.neighbours.keepWriting(
      resource,
      (object ?? someNamespace(world)).metadata,
      world.random.between(100, 4000),
    );
  },

  'few seats'(world) {
    const { auditor, clock, neighbours, random } = world;
    const ms = random.between(500, 8000);
    // A late write keeps its seat, so it can be an outage.
    if (neighbours.seats < Infinity || !world.mayBeLeaderless(ms)) return false;
    neighbours.seats = random.pick([1, 2]);
    auditor.leaderIsDisturbedFor(ms + 6000);
    clock.after(ms, () => (neighbours.seats = Infinity));
  },

  cordon(world) {
    const { random, shards, steering } = world;
    const name = random.pick([...shards.keys()]);
    if (!steering.cordon(name, random.pick(['true', 'drain'] as const))) return false;
    if (random.chance(0.6)) forAWhile(world, () => steering.cordon(name, null));
  },

  pause(world) {
    world.steering.pause(true);
    forAWhile(world, () => world.steering.pause(false));
  },

  pool(world) {
    world.steering.drawPool();
    if (!world.shards.has(`${CANARY}-0`)) world.startShard(`${CANARY}-0`);
  },

  'drain never acknowledged'(world) {
    const object = someObject(world);
    if (!object || !isMain(world.workload.factsOf(object)) || world.neverAcknowledged.size > 0) return false;
    world.neverAcknowledged.add(object.metadata.uid);
  },
};
