import { setTimeout as sleep } from 'node:timers/promises';
import assert from 'node:assert/strict';
import pMap from 'p-map';
import { secrets } from '../../src/kube/resource';
import { eventually } from '../../test/support/eventually';
import { numbered, shardOf } from '../../test/support/paas';
import { percentile } from '../../test/support/statistics';
import { millisecondsOf } from '../rig/load';
import { IN_FLIGHT, populate, teams } from '../rig/populate';
import { Rig } from '../rig/rig';
import { atLeast, atMost, count, figure, scenario } from '../scenario';
import type { Size } from '../sizes';

/** Too far apart for our cache of Namespaces to be used, which is also how it is while namespaces move. */
const SPARSE_MS = 1050;
const SHARDS = numbered('shard', 3);

export const creates = ({ creates: size, noisyRounds }: Size) =>
  scenario({
    title: `Creates, spread over ${count(size.namespaces)} namespaces`,
    contenders: ['ours', 'reference', 'bare'],
    rounds: noisyRounds,
    figures: {
      p50: figure('latency of one after another, p50', 'ms', atMost(1, 'reference')),
      p99: figure('latency of one after another, p99', 'ms', atMost(1, 'reference')),
      sparse: figure('latency after a second without any, p50', 'ms'),
      rate: figure(`creates a second, ${IN_FLIGHT} at a time`, '', atLeast(1, 'reference')),
      cpu: figure("the sharder's CPU time for each of those", 'ms'),
    },
    measure: (contender) =>
      Rig.during(contender, async (rig) => {
        await populate(rig.client, { namespaces: size.namespaces, objects: 0 }, SHARDS);
        await Promise.all(SHARDS.map((shard) => rig.join(shard)));
        await rig.install();

        const namespaces = teams(size.namespaces);
        let created = 0;
        const create = async () => {
          const metadata = { namespace: namespaces[created % namespaces.length], name: `object-${created++}` };
          const shard = shardOf(await rig.client.create(secrets, { metadata }));
          // The webhook fails open, which would be quick.
          assert.equal(shard === undefined, contender === 'bare', `${metadata.name} was admitted with ${shard}`);
        };
        const sideBySide = () => pMap(Array(size.sideBySide).keys(), create, { concurrency: IN_FLIGHT });

        await eventually(create);
        // Warms up the connections, the API server's caches and Node's compiler.
        await sideBySide();
        const latencies: number[] = [];
        while (latencies.length < size.oneByOne) latencies.push(await millisecondsOf(create));
        const sparse: number[] = [];
        while (sparse.length < size.sparse) {
          await sleep(SPARSE_MS);
          sparse.push(await millisecondsOf(create));
        }
        const cpuMsEach = rig.meterCpu();
        const rate = (1000 * size.sideBySide) / (await millisecondsOf(sideBySide));
        return {
          p50: percentile(latencies, 50),
          p99: percentile(latencies, 99),
          sparse: percentile(sparse, 50),
          rate,
          cpu: cpuMsEach(size.sideBySide),
        };
      }),
  });
