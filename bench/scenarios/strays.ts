import assert from 'node:assert/strict';
import { configMaps } from '../../src/kube/resource';
import { labellingDelays } from '../../test/chaos/figures';
import { recordHistory } from '../../test/chaos/history';
import { eventually } from '../../test/support/eventually';
import { numbered } from '../../test/support/paas';
import { UNSEEN_USER } from '../../test/support/stack';
import { percentile } from '../../test/support/statistics';
import { atPace } from '../rig/load';
import { populate, teams } from '../rig/populate';
import { Rig } from '../rig/rig';
import { atMost, count, figure, scenario } from '../scenario';
import type { Size } from '../sizes';

const SHARDS = numbered('shard', 3);
const PER_SECOND = 30;

export const strays = ({ strays: size }: Size) =>
  scenario({
    title: `Objects that missed the webhook, ${PER_SECOND} a second among ${count(size.objects)}`,
    // The reference leaves them to its next sweep, which is up to five minutes away.
    contenders: ['ours'],
    rounds: 1,
    figures: {
      p50: figure('until labelled, p50', 's'),
      p99: figure('until labelled, p99', 's', atMost(1)),
    },
    measure: (contender) =>
      Rig.during(contender, async (rig) => {
        await populate(rig.client, size, SHARDS);
        await Promise.all(SHARDS.map((shard) => rig.join(shard)));
        await rig.install();
        await rig.atRest(SHARDS.length);

        const history = await recordHistory(rig.cluster, [configMaps]);
        const unseen = rig.cluster.clientOf(UNSEEN_USER);
        const namespaces = teams(size.namespaces);
        await atPace(
          PER_SECOND,
          (started) => started < size.samples,
          (index) =>
            unseen.create(configMaps, {
              metadata: { namespace: namespaces[index % namespaces.length], name: `missed-${index}` },
            }),
        );
        const delays = await eventually(() => {
          const seen = labellingDelays(history, ({ name }) => name.startsWith('missed-'));
          assert.equal(seen.length, size.samples, 'a stray was left');
          return seen;
        });
        return { p50: percentile(delays, 50) / 1000, p99: percentile(delays, 99) / 1000 };
      }),
  });
