import assert from 'node:assert/strict';
import { ApiResource } from 'cdk8s-plus-28';
import pMap from 'p-map';
import { counted } from '../../../src/cli/terminal';
import { type Resource, configMaps, secrets } from '../../../src/kube/resource';
import { eventually } from '../../../test/support/eventually';
import { shardOf } from '../../../test/support/paas';
import { percentile } from '../../../test/support/statistics';
import { millisecondsOf } from '../../rig/load';
import { IN_FLIGHT, populate, teams } from '../../rig/populate';
import { Rig } from '../../rig/rig';
import { installWatchers, shownTo, sidecarsAtRest, sum, watchersOf } from '../../rig/sidecar/watchers';
import { type Contender, atLeast, atMost, count, figure, isThisProject, scenario } from '../../scenario';
import type { Size } from '../../sizes';

type CreatesSize = Size['sidecar']['creates'];

/** The shards watch ConfigMaps and not Secrets, which tells what a create costs from what their watches cost. */
async function setUp(rig: Rig, size: CreatesSize) {
  const { contender, client } = rig;
  const resources = [{ resource: ApiResource.SECRETS }, { resource: ApiResource.CONFIG_MAPS }];
  await populate(client, { namespaces: size.namespaces, objects: 0 });
  await installWatchers(rig, { replicas: size.shards, watch: ['configmaps'], resources, settleSeconds: 1 });
  const namespaces = teams(size.namespaces);
  if (isThisProject(contender)) await sidecarsAtRest(rig, size.shards, namespaces);

  let created = 0;
  const create = async (resource: Resource) => {
    const metadata = { namespace: namespaces[created % namespaces.length], name: `object-${created++}` };
    const shard = shardOf(await client.create(resource, { metadata }));
    assert.equal(shard !== undefined, contender === 'reference', `${metadata.name} was admitted with ${shard}`);
  };
  const cached = async () => sum((await Promise.all(watchersOf(rig).map(shownTo))).map(({ objects }) => objects));

  async function measure(resource: Resource) {
    const before = await cached();
    const latencies: number[] = [];
    while (latencies.length < size.oneByOne) latencies.push(await millisecondsOf(() => create(resource)));
    const sideBySide = () => pMap(Array(size.sideBySide).keys(), () => create(resource), { concurrency: IN_FLIGHT });
    const rate = (1000 * size.sideBySide) / (await millisecondsOf(sideBySide));
    const expected = before + (resource === configMaps ? size.oneByOne + size.sideBySide : 0);
    await eventually(async () => assert.equal(await cached(), expected, 'the shards have not been shown each once'));
    return { p50: percentile(latencies, 50), rate };
  }

  await eventually(() => create(secrets));
  // Warms up the connections, the API server's caches and Node's compiler.
  for (const resource of [secrets, configMaps]) await measure(resource);
  return measure;
}

export const creates = ({ sidecar: { creates: size } }: Size) =>
  scenario({
    title: `Sidecar ring: creates, with ${counted(size.shards, 'shard')} and ${count(size.namespaces)} namespaces (bare: one unsharded controller)`,
    contenders: ['ours', 'reference', 'bare'],
    rounds: size.rounds,
    keeps: 'creates',
    figures: {
      p50: figure('latency of one after another, p50', 'ms', atMost(1.05, 'bare')),
      rate: figure(`creates a second, ${IN_FLIGHT} at a time`, '', atLeast(0.95, 'bare')),
      watchedP50: figure('latency, with the shards watching on the same cores', 'ms', atMost(1.05, 'bare')),
      watchedRate: figure('creates a second, with the shards watching', '', atLeast(0.95, 'bare')),
    },
    async measure(contender: Contender) {
      const measure = await Rig.kept(contender, (rig) => setUp(rig, size));
      const [unwatched, watched] = [await measure(secrets), await measure(configMaps)];
      return { ...unwatched, watchedP50: watched.p50, watchedRate: watched.rate };
    },
  });
