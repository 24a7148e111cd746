import assert from 'node:assert/strict';
import { eventually } from '../../../test/support/eventually';
import { pods, serviceAccounts } from '../../../test/support/resources';
import { percentile } from '../../../test/support/statistics';
import { countWrites } from '../../rig/meters';
import { populate, teams } from '../../rig/populate';
import { Rig, TIMEOUT_MS } from '../../rig/rig';
import { allShown, installWatchers, shardsReady, sidecarsAtRest, watchersOf } from '../../rig/sidecar/watchers';
import { type Contender, atMost, count, figure, isThisProject, scenario } from '../../scenario';
import type { Population, Size } from '../../sizes';

const SHARDS = 2;

/** The population is each shard's. One start of a pod varies too much to go by, so ours has several deletions. */
const deletePod = (contender: Contender, { deletions, ...each }: Population & { deletions: number }) =>
  Rig.during(contender, async (rig) => {
    const size = { namespaces: SHARDS * each.namespaces, objects: SHARDS * each.objects };
    const install = () =>
      installWatchers(rig, { replicas: SHARDS, watch: ['secrets', 'configmaps'], coversAll: true, settleSeconds: 1 });
    if (isThisProject(contender)) {
      await populate(rig.client, size);
      await install();
      await sidecarsAtRest(rig, SHARDS, teams(size.namespaces));
    } else {
      await install();
      await populate(rig.client, size, await shardsReady(rig, SHARDS));
    }
    await allShown(rig, size.objects);
    // Until then kube-controller-manager keeps one of the cores busy, for a minute where namespaces are many.
    const account = { namespace: teams(size.namespaces).at(-1), name: 'default' };
    await eventually(() => rig.client.get(serviceAccounts, account), TIMEOUT_MS);

    const writesSince = await countWrites(rig.cluster);
    const times: number[] = [];
    while (times.length < (isThisProject(contender) ? deletions : 1)) {
      if (times.length > 0) await sidecarsAtRest(rig, SHARDS, teams(size.namespaces));
      const [pod] = watchersOf(rig);
      await rig.client.delete(pods, { namespace: pod.namespace, name: pod.name });
      await eventually(() => assert.ok(pod.terminating, `${pod.name} has not been told to end`));
      times.push(((await allShown(rig, size.objects)) - pod.terminatedAt) / 1000);
    }
    const writes = await writesSince();
    return {
      time: percentile(times, 50),
      objectWrites: writes.objects / each.objects / times.length,
      namespaceWrites: writes.namespaces / each.namespaces / times.length,
    };
  });

export const failover = ({ sidecar: { failover: size } }: Size) =>
  scenario({
    title: `Sidecar ring: a deleted pod that had ${count(size.objects)} objects in ${count(size.namespaces)} namespaces`,
    contenders: ['ours', 'reference'],
    figures: {
      time: figure("until all are served again, the new pod's start included", 's', atMost(0.2, 'reference')),
      manyTime: figure(`the same in ${count(size.manyNamespaces)} namespaces`, 's'),
      growth: figure('growth from one to the other', '×', atMost(1.2)),
      objectWrites: figure('writes an object', '', atMost(0)),
      namespaceWrites: figure('writes a namespace', '', atMost(0)),
    },
    async measure(contender) {
      const few = await deletePod(contender, size);
      if (!isThisProject(contender)) return few;
      const many = await deletePod(contender, { ...size, namespaces: size.manyNamespaces });
      return { ...few, manyTime: many.time, growth: many.time / few.time };
    },
  });
