import assert from 'node:assert/strict';
import { eventually } from '../../../test/support/eventually';
import { pods } from '../../../test/support/resources';
import { cpuSeconds } from '../../rig/meters';
import { type Caller, ENCODINGS, type Encoding } from '../../rig/sidecar/caller';
import { NOT_SERVED, ONE_SIDECAR, OneSidecar, SERVED } from '../../rig/sidecar/one-sidecar';
import { ReplayServer, recordEvents } from '../../rig/sidecar/replay';
import { sidecarOf, sum } from '../../rig/sidecar/watchers';
import { atLeast, figure, scenario } from '../../scenario';
import type { Size } from '../../sizes';

const OBJECT_BYTES = 3000;
/** Each namespace that the sidecar serves is followed by two that it does not. */
const NAMESPACES = SERVED.flatMap((served, index) => [served, ...NOT_SERVED.slice(2 * index, 2 * index + 2)]);
/** /proc counts CPU time in hundredths of a second. */
const LEAST_CPU_SECONDS = 0.01;

/** Where a recorded Pod is, and whether the sidecar is to show it. */
export interface Place {
  readonly metadata: { readonly namespace: string; readonly ownerReferences?: object[] };
  readonly isOwn: boolean;
}

const podWith = (variables: number, encoding: Encoding, place: Place) => ({
  metadata: { ...place.metadata, generateName: 'recorded-', labels: { encoding } },
  spec: {
    schedulerName: 'none',
    containers: [
      {
        name: 'app',
        image: 'never-run',
        env: Array.from({ length: variables }, (_, index) => ({ name: `SETTING_${index}`, value: `value-${index}` })),
      },
    ],
  },
});

/** The API server's own events for Pods that take 3 KB in this encoding, one in each place. */
async function record({ rig }: OneSidecar, direct: Caller, encoding: Encoding, places: Place[]): Promise<Buffer[]> {
  const accept = ENCODINGS[encoding];
  const post = { accept, ':method': 'POST', 'content-type': ENCODINGS.json };
  const sizeWith = async (variables: number) => {
    const path = `/api/v1/namespaces/${places[0].metadata.namespace}/pods?dryRun=All`;
    return (await direct.read(path, post, podWith(variables, encoding, places[0]))).length;
  };
  let variables = 0;
  while ((await sizeWith(variables)) < OBJECT_BYTES) variables++;

  const watch = await direct.open(`/api/v1/pods?watch=true&resourceVersion=${await versionOf(direct)}`, { accept });
  // A Pod is refused until its namespace has a service account.
  for (const place of places) await eventually(() => rig.client.create(pods, podWith(variables, encoding, place)));
  return recordEvents(watch, encoding, places.length);
}

const versionOf = async (caller: Caller): Promise<string> =>
  JSON.parse(String(await caller.read('/api/v1/pods?labelSelector=none'))).metadata.resourceVersion;

export const EVENT_FIGURES = {
  protobuf: figure('protobuf, for each second of its CPU time', '', atLeast(20_000)),
  json: figure('JSON, for each second of its CPU time', '', atLeast(20_000)),
};

/** @param placesFor - asked once the pod that is measured runs */
export async function eventRates(one: OneSidecar, wanted: number, placesFor: () => Promise<Place[]>) {
  const server = new ReplayServer(one.rig.cluster.controlPlane);
  await one.replace(await server.listen(one.rig.cluster.signal));
  const places = await placesFor();
  return one.calling(async ({ direct, proxied }) => {
    const rateOf = async (encoding: Encoding) => {
      const recorded = await record(one, direct, encoding, places);
      const ownBytes = sum(recorded.map(({ length }, index) => (places[index].isOwn ? length : 0)));
      const replay = async (count: number) => {
        const times = Math.ceil(count / recorded.length);
        server.replay = { encoding, events: recorded, times };
        const query = `resourceVersion=${await versionOf(direct)}`;
        const before = cpuSeconds(sidecarOf(one.pod));
        let bytes = 0;
        const watch = await proxied.open(`/api/v1/pods?watch=true&${query}`, { accept: ENCODINGS[encoding] });
        for await (const chunk of watch) bytes += chunk.length;
        assert.equal(bytes, times * ownBytes, `the sidecar passed on ${bytes} bytes, of ${times * ownBytes}`);
        return (times * recorded.length) / Math.max(LEAST_CPU_SECONDS, cpuSeconds(sidecarOf(one.pod)) - before);
      };
      // Warms up Node's compiler.
      await replay(wanted / 10);
      return replay(wanted);
    };
    return { protobuf: await rateOf('protobuf'), json: await rateOf('json') };
  });
}

export const events = ({ sidecar: { events: wanted } }: Size) =>
  scenario({
    title: 'Sidecar ring: events of 3 KB that one sidecar filters, a third of them its own (replayed)',
    contenders: ['ours'],
    keeps: ONE_SIDECAR,
    figures: EVENT_FIGURES,
    async measure(contender) {
      const places = NAMESPACES.map((namespace) => ({ metadata: { namespace }, isOwn: SERVED.includes(namespace) }));
      return eventRates(await OneSidecar.of(contender), wanted, async () => places);
    },
  });
