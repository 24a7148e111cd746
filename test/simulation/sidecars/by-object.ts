/** What is particular to the runs of a ring by object. It finds roots in the store, and shares no code with the sidecar. */
import { plainPosition, shardAt } from '../../../src/api/shares/map';
import { MOST_OWNERS } from '../../../src/api/roots';
import { RootView } from '../../../src/sidecar/view/roots/view';
import { CHAIN, KINDS } from '../names';
import type { Fault } from './faults';
import type { SidecarWorld } from './world';

const [APPS, SECRETS] = CHAIN;
const MOST_SECRETS = 30;

export function ownedBy(resource: string, { metadata: { name, uid } }: any) {
  const { group, kind } = KINDS[resource];
  return [{ apiVersion: group ? `${group}/v1` : 'v1', kind, name, uid, controller: true }];
}

/** The main objects, each with its resource. */
const mainObjects = (world: SidecarWorld) =>
  [APPS, SECRETS].flatMap((resource) => world.objects(resource).map((object) => ({ resource, object })));

/** Undefined for one that has too many owners. */
function rootOf(world: SidecarWorld, resource: string, object: any): string | undefined {
  const { namespace } = object.metadata;
  const keys = [`${KINDS[resource].group}/${KINDS[resource].kind}/${namespace}/${object.metadata.name}`];
  const uids = [object.metadata.uid];
  for (let top = object; top?.metadata.ownerReferences;) {
    const [{ kind, name, uid }] = top.metadata.ownerReferences;
    if (uids.includes(uid)) return keys.slice(uids.indexOf(uid)).sort()[0];
    keys.push(`${kind === 'App' ? KINDS[APPS].group : ''}/${kind}/${namespace}/${name}`);
    uids.push(uid);
    top = world.objects(SECRETS).find(({ metadata }) => metadata.uid === uid);
  }
  return keys.length > MOST_OWNERS + 1 ? undefined : keys.at(-1);
}

function homeOf(world: SidecarWorld, resource: string, object: any): string | undefined {
  const key = world.settings.key === 'Object' ? rootOf(world, resource, object) : object.metadata.namespace;
  return key && world.map && shardAt(world.map.shares, world.hash, plainPosition(key));
}

/**
 * Every shard may write a controlled object whose owner is gone, or that has too many owners.
 * @param view - the writer's, which can still be by object after the ring's key has changed
 */
export const isCommon = (world: SidecarWorld, resource: string, object: any, view: unknown): boolean =>
  resource === CHAIN.at(-1) &&
  (world.rerooted.has(object.metadata.uid) || (view instanceof RootView && !rootOf(world, resource, object)));

const isTooDeep = (world: SidecarWorld, resource: string, object: any) =>
  world.settings.key === 'Object' && rootOf(world, resource, object) === undefined;

/** An object whose root has changed waits for a restart, which the ring need not show at once. */
export function unservedObjects(world: SidecarWorld): string[] {
  const working = [...world.running].filter(
    ({ controller, proxy }) => controller?.isWorking && proxy!.sidecar.holdsShard,
  );
  return mainObjects(world)
    .filter(({ resource, object }) => !isTooDeep(world, resource, object))
    .map(({ object }) => object.metadata.uid)
    .filter((uid) => !world.rerooted.has(uid) && !working.some((pod) => pod.controller!.shown.has(uid)));
}

export function undoneObjects(world: SidecarWorld): string | undefined {
  for (const { resource, object } of mainObjects(world)) {
    const { name, uid } = object.metadata;
    const depth = CHAIN.indexOf(resource);
    const seenBy = [...world.running].filter(({ controller }) => controller?.informers[depth].objects.has(uid));
    const home = isTooDeep(world, resource, object) ? 'no shard' : homeOf(world, resource, object);
    const holder = home === 'no shard' ? undefined : world.holderOf(home);
    if (home !== 'no shard' && !holder?.controller?.isWorking) return `${name} is on ${home}, which is not at work`;
    if (seenBy.length > 1 || seenBy[0] !== holder)
      return `${name} is on ${home}, and seen by ${seenBy.map((pod) => pod.name)}`;
    if (holder && world.childrenOf(resource, object).length === 0) return `${name} has no child`;
  }
  return undefined;
}

/** With all that it owns. */
function markRerooted(world: SidecarWorld, { metadata: { uid } }: any): void {
  if (world.rerooted.has(uid)) return;
  world.rerooted.add(uid);
  for (const child of CHAIN.flatMap((resource) => world.objects(resource)))
    if (child.ownerUid === uid) markRerooted(world, child);
}

function createSecret(world: SidecarWorld, namespace: string, owner?: any): any {
  const metadata = { namespace, generateName: 'odd-', ownerReferences: owner && ownedBy(SECRETS, owner) };
  if (world.rerooted.has(owner?.metadata.uid)) world.rerooted.add(world.nextUid(metadata));
  return world.store.create(SECRETS, { metadata, ownerUid: owner?.metadata.uid });
}

function setOwner(world: SidecarWorld, secret: any, owner: any): void {
  markRerooted(world, secret);
  const ownerReferences = owner ? ownedBy(SECRETS, owner) : null;
  world.store.patch(SECRETS, secret.metadata, { metadata: { ownerReferences }, ownerUid: owner?.metadata.uid ?? null });
}

/** @param rounds - the old shard and the new one of each object whose root changes may restart */
const inSomeNamespace =
  (rounds: number, strike: (world: SidecarWorld, namespace: string) => unknown): Fault =>
  (world) => {
    if (world.objects(SECRETS).length >= MOST_SECRETS) return false;
    world.auditor.allowRounds(rounds);
    return strike(world, world.random.pick(world.tenants()));
  };

export const ODD_OWNERS: Record<string, Fault> = {
  'an object is orphaned': inSomeNamespace(2, (world) => {
    const secret = world.random.pick(world.objects(SECRETS).filter(({ createdBy, ownerUid }) => createdBy && ownerUid));
    return !!secret && setOwner(world, secret, undefined);
  }),

  'a cycle of owners': inSomeNamespace(4, (world, namespace) => {
    const first = createSecret(world, namespace);
    const last = createSecret(world, namespace, createSecret(world, namespace, first));
    const close = () => world.exists(SECRETS, first) && setOwner(world, first, last);
    world.later(world.random.pick([0, 3000]), close);
  }),

  'an owner that never was': inSomeNamespace(0, (world, namespace) =>
    createSecret(world, namespace, { metadata: { name: world.random.pick(['nobody', '../a,b=c']), uid: 'none' } }),
  ),

  'an owner is deleted and its child stays': inSomeNamespace(4, (world, namespace) => {
    const owner = createSecret(world, namespace, createSecret(world, namespace));
    const child = createSecret(world, namespace, owner);
    world.later(world.random.pick([0, 3000]), () => {
      if (!world.exists(SECRETS, owner)) return;
      markRerooted(world, owner);
      world.store.delete(SECRETS, { ...owner.metadata, resourceVersion: undefined });
      if (!world.random.chance(0.5)) return;
      world.note('an owner is made again under its name');
      const { name, generateName } = owner.metadata;
      const other = createSecret(world, namespace);
      const metadata = { namespace, name, generateName, ownerReferences: ownedBy(SECRETS, other) };
      world.store.create(SECRETS, { metadata, ownerUid: other.metadata.uid });
    });
    if (world.random.chance(0.5))
      world.later(10_000, () => world.exists(SECRETS, child) && world.delete(SECRETS, child));
  }),

  'a chain that is too deep': inSomeNamespace(0, (world, namespace) => {
    let last = createSecret(world, namespace);
    for (let owners = 1; owners <= MOST_OWNERS + 2; owners++) last = createSecret(world, namespace, last);
  }),

  'the key changes'(world) {
    const { settings, steering, auditor } = world;
    settings.key = settings.key === 'Object' ? 'Namespace' : 'Object';
    steering.changeSpec({ sharding: { key: settings.key } });
    auditor.allowRounds(10);
  },
};

/** These are about namespaces. */
export const BY_NAMESPACE = /^(pin|group|restless tenant|pool .*|rules changed|namespace (leaves|joins))$/;
