/** What a ring at rest looks like. Each function says what is not yet so, if anything. */
import { CORDON_ANNOTATION, pinAnnotation } from '../../../src/api/labels';
import { CANARY } from '../cluster/steering';
import { CHAIN, RING } from '../names';
import { undoneObjects, unservedObjects } from './by-object';
import { GROUP_LABEL, POOL_LABEL, type SidecarWorld, claimRef } from './world';

/** The namespaces with a main object that no controller works on. */
export function unserved(world: SidecarWorld): string[] {
  if (world.settings.auditsObjects) return unservedObjects(world);
  const working = [...world.running].filter(
    ({ controller, proxy }) => controller?.isWorking && proxy!.sidecar.holdsShard,
  );
  const inUse = new Set(world.objects(CHAIN[0]).map(({ metadata }) => metadata.namespace));
  return world.tenants().filter((name) => inUse.has(name) && !working.some((pod) => pod.controller!.shown.has(name)));
}

export function unrest(world: SidecarWorld): string | undefined {
  const { status, reason, message } = world.condition('Converged') ?? {};
  // Whether a drained shard may keep a namespace is judged below.
  if (status !== 'True' && reason !== 'DrainBlocked') return `the ring says: ${message}`;
  const replicas = world.workloads.reduce((sum, workload) => sum + workload.replicas, 0);
  if (world.shards.length !== replicas) return `${replicas} replicas have the shards ${world.shards}`;
  if (world.settings.auditsObjects) return undoneWork(world);
  const misplaced = world.tenants().flatMap((name) => misplacement(world, name) ?? []);
  return undoneWork(world) ?? misplaced[0] ?? strayView(world);
}

export function undoneWork(world: SidecarWorld): string | undefined {
  if (!world.workloads.every(({ isRolledOut }) => isRolledOut)) return 'the pods are not all ready';
  if (world.settings.auditsObjects) return undoneObjects(world);
  for (const namespace of world.tenants()) {
    const shard = world.homeOf(namespace);
    if (shard === undefined && world.condition('ShardsAvailable')?.reason === 'PoolUnavailable') continue;
    const { name, controller } = world.holderOf(shard) ?? {};
    if (!controller?.isWorking) return `${namespace} is on ${shard}, which is not at work`;
    const isHere = ({ metadata }) => metadata.namespace === namespace;
    for (const { resource, objects } of controller.informers) {
      const stored = world.objects(resource).filter(isHere);
      const cached = [...objects.values()].filter(isHere);
      const isSame = stored.length === cached.length && stored.every(({ metadata }) => objects.has(metadata.uid));
      if (!isSame) return `${namespace} has other ${resource} than the cache of ${name}`;
      if (resource !== CHAIN.at(-1) && stored.some((owner) => world.childrenOf(resource, owner).length === 0))
        return `${namespace} has childless ${resource}`;
    }
  }
  return undefined;
}

function strayView(world: SidecarWorld): string | undefined {
  const tenants = world.tenants();
  for (const { name, controller } of world.running) {
    const stray = [...(controller?.informers[0].objects.values() ?? [])].find(
      ({ metadata }) => !tenants.includes(metadata.namespace),
    );
    if (stray) return `${stray.metadata.namespace} has left the ring, and ${name} sees it`;
  }
  return undefined;
}

function misplacement(world: SidecarWorld, name: string): string | undefined {
  const { store, settings, steering } = world;
  const cordonOf = (shard: string) => store.get('leases', claimRef(shard))?.metadata.annotations?.[CORDON_ANNOTATION];
  const metadataOf = (one: string) => store.get('namespaces', { name: one }).metadata;
  const { labels } = metadataOf(name);
  const shard = world.homeOf(name) ?? 'no shard';
  const open = world.shards.filter((one) => !cordonOf(one));
  const isBalanced = settings.placement === 'Balanced';
  const group = isBalanced && settings.hasGroups && labels[GROUP_LABEL];
  const peers = group ? world.tenants().filter((one) => metadataOf(one).labels[GROUP_LABEL] === group) : [name];
  const pins = peers.map((one) => metadataOf(one).annotations?.[pinAnnotation(RING)]);
  if (isBalanced && pins.some((pin) => world.shards.includes(pin))) {
    const isMet = peers.length > 1 || !open.includes(pins[0]) || shard === pins[0];
    return isMet ? undefined : `${name} is on ${shard}, and pinned to ${pins[0]}`;
  }

  const [canaries, others] = [true, false].map((is) => open.filter((one) => one.startsWith(CANARY) === is));
  const [pool] = steering.pools;
  const percent = !pool || (pool.namespaceSelector && labels[POOL_LABEL] !== CANARY) ? 0 : (pool.percent ?? 100);
  const allowed = percent === 0 ? others : percent === 100 ? canaries : open;
  const hasChoice = others.length > 0 && (!pool || canaries.length > 0) && cordonOf(shard) !== 'true';
  return hasChoice && !allowed.includes(shard) ? `${name} is on ${shard}, and not on ${allowed}` : undefined;
}
