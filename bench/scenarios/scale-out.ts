import assert from 'node:assert/strict';
import { configMaps, keyOf, secrets } from '../../src/kube/resource';
import { handoverPauses } from '../../test/chaos/figures';
import { type Change, recordHistory } from '../../test/chaos/history';
import { eventually } from '../../test/support/eventually';
import { shardOf } from '../../test/support/paas';
import { scale } from '../../test/support/stack';
import { percentile } from '../../test/support/statistics';
import { atPace, shuffled, update } from '../rig/load';
import { countWrites } from '../rig/meters';
import { populate } from '../rig/populate';
import { Rig } from '../rig/rig';
import { atMost, count, figure, isThisProject, scenario } from '../scenario';
import type { Size } from '../sizes';

/** The reference pauses no namespace, but each object from its drain to its new label. */
const objectPauses = (history: Change[]): number[] =>
  history.flatMap(({ previous, seenAt }) => (previous?.draining ? [seenAt - previous.seenAt] : []));

const homesOf = (rig: Rig) =>
  new Map([...rig.objects()].map((object) => [`${object.resource.kind} ${keyOf(object.metadata)}`, shardOf(object)]));

export const scaleOut = ({ scaleOut: size, settleSeconds }: Size) =>
  scenario({
    title:
      `Scale 3 → 4 with ${count(size.objects)} objects in ${count(size.namespaces)} namespaces, ` +
      `under ${size.updatesPerSecond} updates a second`,
    contenders: ['ours', 'reference'],
    figures: {
      pause: figure('pause of a namespace (reference: of an object), p99', 's', atMost(5), atMost(1.2, 'reference')),
      moved: figure('objects moved', ''),
      writes: figure('label writes a moved object', ''),
      time: figure('from the start to the last label', 's', atMost(1.3, 'reference')),
    },
    measure: (contender) =>
      Rig.during(contender, async (rig) => {
        await rig.install({ replicas: 3, reconcileMs: 50, settleSeconds });
        await rig.watch();
        const subjects = shuffled(await populate(rig.client, size));
        await rig.atRest(3);

        const before = homesOf(rig);
        const countMoved = () => [...homesOf(rig)].filter(([key, shard]) => shard !== before.get(key)).length;
        const history = await recordHistory(rig.cluster, [secrets, configMaps]);
        const writesSince = await countWrites(rig.cluster);
        const startedAt = performance.now();
        let scaling = true;
        const [updates] = await Promise.all([
          atPace(
            size.updatesPerSecond,
            () => scaling,
            (index) => update(rig.client, subjects[index % subjects.length]),
          ),
          scale(rig.cluster, 4)
            .then(() => eventually(() => assert.ok(countMoved() > 0, 'the new shard got nothing')))
            .then(() => rig.atRest(4))
            .finally(() => (scaling = false)),
        ]);

        const moved = countMoved();
        const pauses = isThisProject(contender) ? handoverPauses(history, () => true) : objectPauses(history);
        return {
          pause: percentile(pauses, 99) / 1000,
          moved,
          writes: ((await writesSince()).objects - updates.length) / moved,
          time: (rig.lastLabelAt - startedAt) / 1000,
        };
      }),
  });
