import { isHeldByShard } from '../../src/membership/lease-state';
import { APPS } from './api-server';
import { SHARD_NAMES } from './ring';
import type { Shard } from './shard';
import type { World } from './world';

/** Returns false if there is nothing for it to strike now. */
type Fault = (world: World) => false | void;

const MOST_APPS = 4;

const someNamespace = ({ api, random }: World) => random.pick(api.namespaces.list());
/** Half of the time the newest, of which the others know least. */
const someObject = ({ api, random }: World) => random.pick(api.objects.list().slice(random.pick([0, -1])));
const hasRoom = ({ api }: World) => api.objects.list(({ resource }) => resource === APPS).length < MOST_APPS;

/** More often than not, one that has a namespace. */
function someWorkingShard(world: World): Shard | undefined {
  const { random, shards } = world;
  const shard = shards.get(random.chance(0.6) ? someNamespace(world).shard! : random.pick(SHARD_NAMES));
  return shard?.isWorking ? shard : undefined;
}

function restart(world: World, name: string): void {
  if (!world.shards.get(name)!.process.alive) world.startShard(name);
}

function shardDeath(end: (shard: Shard) => void): Fault {
  return (world) => {
    const { clock, random } = world;
    const shard = someWorkingShard(world);
    if (!shard) return false;
    end(shard);
    const downMs = random.between(1, random.pick([300, 3000, 20_000]));
    if (random.chance(0.6)) clock.after(downMs, () => world.isHostile && restart(world, shard.name));
  };
}

/** What users do in every run. */
export const TRAFFIC: Record<string, Fault> = {
  create(world) {
    return hasRoom(world) && world.process.start(world.webhook.create(someNamespace(world).name, undefined));
  },

  delete(world) {
    const object = someObject(world);
    if (!object) return false;
    if (world.shards.get(object.shard!)?.busyWith.has(object.uid)) world.note('delete in mid-reconcile');
    world.api.objects.delete(object);
  },

  'changed target'(world) {
    const { name } = someNamespace(world);
    world.wishes.set(name, world.random.pick(SHARD_NAMES));
    if (world.leader.process.alive) world.leader.plan();
  },
};

/** Each run has some of these. */
export const FAULTS: Record<string, Fault> = {
  'sharder crash'(world) {
    const { leader, provisos, random } = world;
    const downMs = random.between(1, random.pick([100, 3000, 25_000]));
    if (!leader.process.alive || downMs > provisos.longestLeaderlessMs()) return false;
    leader.process.alive = false;
    world.clock.after(downMs, () => world.startLeader());
  },

  'shard killed': shardDeath((shard) => shard.kill()),
  'shard cut off': shardDeath((shard) => shard.cutOff()),
  'shard leaves': shardDeath((shard) => shard.leave()),

  'same-name restart'(world) {
    const stopped = world.random.pick([...world.shards.values()].filter(({ process }) => !process.alive));
    return stopped ? restart(world, stopped.name) : false;
  },

  'Lease deleted'({ api, provisos, random }) {
    const lease = random.pick(api.leases.list(isHeldByShard));
    if (!lease || !provisos.mayDelete(lease)) return false;
    api.leases.delete(lease);
  },

  'stale shard cache'(world) {
    const shard = someWorkingShard(world);
    return shard ? world.random.pick(shard.watches).stall(world.random.between(500, 8000)) : false;
  },

  'stale sharder view'({ leader, provisos, random, webhook }) {
    const findStrays = provisos.mayMissStrays ? [leader.namespaceWatch, leader.strayWatch] : [];
    random.pick([leader.leases.watch, webhook.leaseWatch, ...findStrays]).stall(random.between(500, 15_000));
  },

  'slow API server'({ api, clock, random }) {
    api.slowUntil = clock.now + random.between(500, 4000);
  },

  'late commits'({ api, clock, random }) {
    api.lateUntil = clock.now + random.between(100, 4000);
  },

  'replace that drops labels'(world) {
    const object = someObject(world);
    if (!object || !world.provisos.mayDropLabels(object)) return false;
    world.process.start(world.webhook.dropLabels(object, 'gitops'));
  },

  'replaced Namespace'(world) {
    const record = someNamespace(world);
    if (!world.webhook.isUp) return false;
    world.api.namespaces.put({ ...record, ...world.webhook.admitDrop(record, 'gitops', true) });
  },

  // In a run with this fault, the shards also copy each owner's labels to its child.
  'copied labels'(world) {
    const { process, random, webhook } = world;
    const labels = { shard: random.pick([...SHARD_NAMES, 'shard-of-old']), draining: random.chance(0.3) };
    return hasRoom(world) && process.start(webhook.create(someNamespace(world).name, undefined, labels));
  },

  'object that never acks'(world) {
    const object = someObject(world);
    if (!object?.resource.main || world.neverAcked.size > 0) return false;
    world.neverAcked.add(object.uid);
  },

  'webhook down'(world) {
    const { clock, random, webhook } = world;
    if (!webhook.isUp) return false;
    const downMs = random.between(100, 3000);
    webhook.isUp = false;
    clock.after(downMs, () => (webhook.isUp = true));
    // Only a sweep finds a stray on a live shard. There is no other, so that none hides a pass that was forgotten.
    clock.after(downMs + random.between(5000, 15_000), () => world.leader.process.start(world.leader.sweep()));
  },
};
