import assert from 'node:assert/strict';
import pMap from 'p-map';
import { type ObjectRef, secrets } from '../../../src/kube/resource';
import { eventually } from '../../../test/support/eventually';
import { samplesOf, total } from '../../../test/support/samples';
import { scale } from '../../../test/support/stack';
import { percentile } from '../../../test/support/statistics';
import { bytesRead } from '../../rig/meters';
import { IN_FLIGHT, populate, teams } from '../../rig/populate';
import { Rig } from '../../rig/rig';
import { pausesDuring } from '../../rig/sidecar/pauses';
import {
  allShown,
  installWatchers,
  shownTo,
  sidecarOf,
  sidecarsAtRest,
  sum,
  watchersOf,
} from '../../rig/sidecar/watchers';
import { atMost, count, figure, scenario } from '../../scenario';
import type { Size } from '../../sizes';

const TEXT = 'x'.repeat(1950);
let revision = 0;

async function readMeters(rig: Rig) {
  const text = await rig.cluster.controlPlane.text('/metrics');
  // Before 1.34 these series named the kind.
  const ofSecrets = (metric: string) =>
    total(samplesOf(text, metric).filter(({ labels }) => labels.resource === 'secrets' || labels.kind === 'Secret'));
  return {
    events: ofSecrets('apiserver_watch_events_total'),
    // The API server counts an event's size once, however many watches it goes to.
    bytes: sum(watchersOf(rig).map((pod) => bytesRead(rig.contender === 'bare' ? pod : sidecarOf(pod)))),
    cpuMs: 1000 * Number(/^process_cpu_seconds_total (\S+)$/m.exec(text)?.[1]),
  };
}

/** What the API server sends and spends for each update, whoever watches. */
async function costOfUpdate(rig: Rig, subjects: ObjectRef[], updates: number) {
  const changes = async () => sum((await Promise.all(watchersOf(rig).map(shownTo))).map((shown) => shown.changes));
  const [before, changesBefore] = [await readMeters(rig), await changes()];
  const update = (index: number) =>
    rig.client.patch(secrets, subjects[index % subjects.length], { stringData: { text: `${revision++}${TEXT}` } });
  await pMap(Array(updates).keys(), async (index) => void (await update(index)), { concurrency: IN_FLIGHT });
  const expected = changesBefore + (watchersOf(rig).length > 0 ? updates : 0);
  await eventually(async () => assert.equal(await changes(), expected, 'the controllers have not seen each once'));
  const after = await readMeters(rig);
  const each = (meter: keyof typeof after) => (after[meter] - before[meter]) / updates;
  return { events: each('events'), kilobytes: each('bytes') / 1000, cpuMs: each('cpuMs') };
}

export function price({ sidecar: { price: size } }: Size) {
  const { few, many, settleSeconds } = size;
  const namespaces = teams(size.namespaces);

  async function scaleTo(rig: Rig, shards: number): Promise<void> {
    await scale(rig.cluster, shards);
    await sidecarsAtRest(rig, shards, namespaces);
    await allShown(rig, size.objects);
  }

  async function costOfScaling(rig: Rig) {
    await scaleTo(rig, few);
    const out = await pausesDuring(rig, namespaces, () => scaleTo(rig, few + 1));
    const back = await pausesDuring(rig, namespaces, () => scaleTo(rig, few));
    return {
      outPods: out.endedPods,
      outPause: percentile(out.seconds, 100),
      inPods: back.endedPods,
      inPause: percentile(back.seconds, 100),
    };
  }

  return scenario({
    title: `Sidecar ring: the price, with ${count(size.objects)} objects in ${count(size.namespaces)} namespaces (bare: one unsharded controller)`,
    contenders: ['ours', 'bare'],
    rounds: 1,
    figures: {
      kilobytes: figure(`what the API server sends for one update, with ${many} shards`, 'KB', atMost(1.5, 'bare')),
      events: figure('the events that it sends for the update', ''),
      cpuMs: figure('its CPU time for the update', 'ms'),
      outPods: figure(`pods that end to scale ${few} → ${few + 1}`, ''),
      outPause: figure('the longest pause of a namespace in that', 's'),
      inPods: figure(`pods that end to scale ${few + 1} → ${few}`, ''),
      inPause: figure('the longest pause in that', 's'),
    },
    measure: (contender) =>
      Rig.during(contender, async (rig) => {
        const subjects = await populate(rig.client, size);
        // Brings the objects to their size. The second time, it tells what the control plane's own watches get.
        await costOfUpdate(rig, subjects, subjects.length);
        const unwatched = await costOfUpdate(rig, subjects, size.updates);

        await installWatchers(rig, { replicas: many, watch: ['secrets', 'configmaps'], settleSeconds });
        if (contender !== 'bare') await sidecarsAtRest(rig, many, namespaces);
        await allShown(rig, size.objects);
        const cost = await costOfUpdate(rig, subjects, size.updates);
        const scaling = contender === 'bare' ? {} : await costOfScaling(rig);
        return { ...cost, events: cost.events - unwatched.events, ...scaling };
      }),
  });
}
