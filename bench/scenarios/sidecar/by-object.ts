/** A sidecar ring by object: its capacity in one namespace, and what finding roots costs a sidecar. */
import { ApiResource } from 'cdk8s-plus-28';
import { type RingResource, ShardingKey } from '../../../src/index';
import { type OwnerReference, type Resource, secrets } from '../../../src/kube/resource';
import { clusterOptionsFor } from '../../../test/support/controller-manager';
import { createNamespaces, numbered } from '../../../test/support/paas';
import { atRest, deployStock, homesOf, statusOf } from '../../../test/support/sidecar-stack';
import { scale } from '../../../test/support/stack';
import { Tenants } from '../../../test/support/tenants';
import { Rig } from '../../rig/rig';
import { OneSidecar, SERVED } from '../../rig/sidecar/one-sidecar';
import { WATCHERS, installWatchers } from '../../rig/sidecar/watchers';
import { type Contender, atMost, count, figure, scenario } from '../../scenario';
import type { Size } from '../../sizes';
import { applyDeployment, capacityFigures, largestCache, limitedTo, podsPerSecond } from './capacity';
import { EVENT_FIGURES, type Place, eventRates } from './events';
import { FORMS, peaksOf } from './memory';

const [HOME] = SERVED;
const { LIMIT_RANGES, SECRETS, CONFIG_MAPS, PODS } = ApiResource;
const limitRanges: Resource = { group: '', version: 'v1', resource: 'limitranges', kind: 'LimitRange' };
const ONLY_OURS = { contenders: ['ours'], withoutBaseline: true } as const;

export function rootCapacity({
  sidecar: {
    capacity: { shards, qps },
    roots: { deployments, podsEach },
  },
}: Size) {
  const refs = numbered('web', deployments).map((name) => ({ namespace: HOME, name }));
  const controller = limitedTo(qps, { key: ShardingKey.OBJECT, namespaceSelector: undefined });
  async function measure(rig: Rig) {
    const { cluster } = rig;
    await (await Tenants.start(cluster)).createNamespace(HOME);
    // Before the install, which balances the roots that exist. Later ones fall by their hash.
    for (const ref of refs) await applyDeployment(rig, ref, 0);
    await deployStock(cluster, controller, shards);
    await atRest(cluster, controller, [], shards);
    await podsPerSecond(rig, refs, 1);
    const many = await podsPerSecond(rig, refs, podsEach, 1);
    const cache = (100 * (await largestCache(rig))) / ((1 + podsEach) * deployments);
    await scale(cluster, 1, controller.deployment, controller.namespace);
    await atRest(cluster, controller, [], 1);
    const one = await podsPerSecond(rig, refs, podsEach, 1 + podsEach);
    return { one, many, gain: many / one, cache };
  }
  return scenario({
    title: `Sidecar ring by object: capacity of the same controller, with ${deployments} Deployments in one namespace`,
    ...ONLY_OURS,
    rounds: 1,
    figures: capacityFigures(shards, 125),
    measure: (contender) => Rig.during(contender, measure, { ...clusterOptionsFor([HOME]), audit: false }),
  });
}

/** The watchers see only LimitRanges, so the sidecars filter nothing else for them. */
function withRing<T>(
  contender: Contender,
  replicas: number,
  resources: RingResource[],
  measure: (one: OneSidecar) => Promise<T>,
) {
  return Rig.during(contender, async (rig) => {
    await createNamespaces(rig.cluster, SERVED);
    await installWatchers(rig, { replicas, watch: ['limitranges'], resources, settleSeconds: 0, byObject: true });
    await atRest(rig.cluster, WATCHERS, [], replicas);
    return measure(await OneSidecar.in(rig));
  });
}

/** Each Pod is to have a Secret for its owner, and that has a LimitRange. */
async function chains({ rig: { client, cluster }, pod }: OneSidecar, names: string[]): Promise<Place[]> {
  const keys = names.map((name) => `/${limitRanges.kind}/${HOME}/${name}`);
  const homes = await homesOf(cluster, WATCHERS, keys);
  const own = (await statusOf(cluster, WATCHERS)).members!.find((member) => member.pod === pod.name)!.name;
  const places: Place[] = [];
  for (const [index, name] of names.entries()) {
    let ownerReferences: OwnerReference[] | undefined;
    for (const resource of [limitRanges, secrets]) {
      const { metadata } = await client.create(resource, { metadata: { namespace: HOME, name, ownerReferences } });
      ownerReferences = [{ apiVersion: 'v1', kind: resource.kind, name, uid: metadata.uid, controller: true }];
    }
    places.push({ metadata: { namespace: HOME, ownerReferences }, isOwn: homes[keys[index]] === own });
  }
  return places;
}

export function rootEvents({ sidecar: { events, roots } }: Size) {
  const resources = [
    { resource: LIMIT_RANGES, controls: [SECRETS] },
    { resource: SECRETS, controls: [PODS] },
  ];
  return scenario({
    title: `Sidecar ring by object: events of 3 KB, in the third generation, that one of ${roots.shards} sidecars filters (replayed)`,
    ...ONLY_OURS,
    figures: EVENT_FIGURES,
    measure: (contender) =>
      withRing(contender, roots.shards, resources, (one) =>
        eventRates(one, events, () => chains(one, numbered('root', roots.deployments))),
      ),
  });
}

export function rootMemory({ sidecar: { listed } }: Size) {
  // Each is then a main object that can be owned, of which a sidecar remembers all.
  const resources = [{ resource: LIMIT_RANGES }, { resource: CONFIG_MAPS, controls: [CONFIG_MAPS] }];
  return scenario<string>({
    title: `Sidecar ring by object: a sidecar's peak RSS with ${count(listed)} objects of 3 KB in chains of three, all its own`,
    ...ONLY_OURS,
    rounds: 1,
    figures: Object.fromEntries(
      Object.entries(FORMS).map(([key, { name }]) => [key, figure(name, 'MiB', atMost(128))]),
    ),
    measure: (contender) => withRing(contender, 1, resources, (one) => peaksOf(one, 0, listed, 3)),
  });
}
