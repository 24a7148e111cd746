import assert from 'node:assert/strict';
import { SHARD_METRICS } from '../../src/api/metrics';
import type { ObjectRef } from '../../src/kube/resource';
import { scrape } from '../../test/e2e/support/scrape';
import { eventually } from '../../test/support/eventually';
import { samplesOf, total } from '../../test/support/samples';
import { SHARD_NAMESPACE, scale } from '../../test/support/stack';
import { WORKERS } from '../rig/install';
import { atPace, shuffled, update } from '../rig/load';
import { populate } from '../rig/populate';
import { Rig } from '../rig/rig';
import { type Figure, atLeast, atMost, figure, scenario } from '../scenario';
import type { Size } from '../sizes';

const RECONCILE_MS = 250;
/** Updates a second that a shard could serve if it did nothing but wait. */
const CEILING = (WORKERS * 1000) / RECONCILE_MS;
/** The part of the ceiling by which the load drops after a try that failed. */
const STEP = 0.025;

const scrapeShards = ({ cluster }: Rig) => Promise.all(cluster.pods(SHARD_NAMESPACE).map(scrape));

/** Waits until every queue is empty, and tells how many reconciles have started within a second of their cause. */
const promptStarts = (rig: Rig) =>
  eventually(async () => {
    const text = (await scrapeShards(rig)).join('\n');
    assert.equal(total(samplesOf(text, SHARD_METRICS.queueDepth.name)), 0, 'objects are waiting');
    const buckets = samplesOf(text, `${SHARD_METRICS.queueWait.name}_bucket`);
    return total(buckets.filter(({ labels }) => labels.le === '1'));
  });

/**
 * Lowers the load from the ceiling until 99 of 100 updates get a worker within a second. A short run can hide an
 * overload in that second, so the time that the queues then take to empty counts too.
 */
async function capacityOf(rig: Rig, shards: number, subjects: ObjectRef[], seconds: number): Promise<number> {
  for (let step = 0; step < 1 / STEP; step++) {
    const rate = shards * CEILING * (1 - step * STEP);
    const before = await promptStarts(rig);
    const startedAt = performance.now();
    const { length: sent } = await atPace(
      rate,
      (started) => started < rate * seconds,
      (index) => update(rig.client, subjects[index % subjects.length]),
    );
    // An update that was merged with another, or lost, counts as late.
    if ((await promptStarts(rig)) - before >= 0.99 * sent) return (1000 * sent) / (performance.now() - startedAt);
  }
  throw new Error(`${shards} shards cannot keep up with any load`);
}

export function capacity({ capacity: size }: Size) {
  const counts = Array.from({ length: size.shards }, (_, index) => index + 1);
  const rates = counts.map((shards): [string, Figure] => [`${shards}`, figure(`updates a second on ${shards}`, '')]);
  return scenario<string>({
    title: `Capacity of shards with ${WORKERS} workers and a reconcile of ${RECONCILE_MS} ms, at a queue p99 under 1 s`,
    contenders: ['ours', 'reference'],
    rounds: 1,
    figures: {
      ...Object.fromEntries(rates),
      gain: figure(`gain from 1 to ${size.shards}`, '×', atLeast(0.9 * size.shards)),
      cache: figure(`largest of the ${size.shards} caches`, '% of the objects', atMost(110 / size.shards)),
    },
    measure: (contender) =>
      Rig.during(contender, async (rig) => {
        await rig.install({ replicas: 1, reconcileMs: RECONCILE_MS, settleSeconds: 1 });
        await rig.watch();
        const subjects = shuffled(await populate(rig.client, size));
        const measured: Record<string, number> = {};
        for (const shards of counts) {
          await scale(rig.cluster, shards);
          await rig.atRest(shards);
          measured[shards] = await capacityOf(rig, shards, subjects, size.seconds);
        }
        const cached = (await scrapeShards(rig)).map((text) => total(samplesOf(text, SHARD_METRICS.cached.name)));
        return {
          ...measured,
          gain: measured[size.shards] / measured[1],
          cache: (100 * Math.max(...cached)) / size.objects,
        };
      }),
  });
}
