import { restart } from '../../test/support/stack';
import { countWrites } from '../rig/meters';
import { populate } from '../rig/populate';
import { Rig } from '../rig/rig';
import { atMost, count, figure, scenario } from '../scenario';
import type { Size } from '../sizes';

export const rollouts = ({ rollout: size, settleSeconds }: Size) =>
  size.shards.map((replicas) =>
    scenario({
      title: `Rolling update of ${replicas} shards with ${count(size.objects)} objects`,
      contenders: ['ours', 'reference'],
      figures: {
        writes: figure('label writes an object', '', atMost(1.05), atMost(0.6, 'reference')),
        time: figure('from the start to the last label', 's'),
      },
      measure: (contender) =>
        Rig.during(contender, async (rig) => {
          await rig.install({ replicas, settleSeconds });
          await rig.watch();
          await populate(rig.client, size);
          await rig.atRest(replicas);

          const writesSince = await countWrites(rig.cluster);
          const startedAt = performance.now();
          await restart(rig.cluster);
          await rig.atRest(replicas);
          return { writes: (await writesSince()).objects / size.objects, time: (rig.lastLabelAt - startedAt) / 1000 };
        }),
    }),
  );
