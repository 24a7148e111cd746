import assert from 'node:assert/strict';
import { SIDECAR_METRICS } from '../../../src/api/metrics';
import { configMaps } from '../../../src/kube/resource';
import { eventually } from '../../../test/support/eventually';
import { peakMebibytes, resetPeak } from '../../rig/meters';
import { Rig, TIMEOUT_MS } from '../../rig/rig';
import { type Caller, ENCODINGS, type Encoding } from '../../rig/sidecar/caller';
import { storeConfigMaps } from '../../rig/sidecar/etcd';
import { ONE_SIDECAR, OneSidecar, SERVED } from '../../rig/sidecar/one-sidecar';
import { sidecarMetric } from '../../../test/e2e/support/scrape';
import { sidecarOf } from '../../rig/sidecar/watchers';
import { type Figure, atMost, count, figure, scenario } from '../../scenario';
import type { Size } from '../../sizes';

const OBJECT_BYTES = 3000;
const PAGE_SIZE = 500;
/** A list's continue token is JSON in base64, before the items or after them. */
const CONTINUE_TOKEN = /eyJ2Ijoi[\w-]+/;

interface Form {
  readonly name: string;
  readonly encoding: Encoding;
  readonly paged: boolean;
}

export const FORMS: Record<string, Form> = {
  jsonPaged: { name: `JSON, pages of ${PAGE_SIZE}`, encoding: 'json', paged: true },
  protobufPaged: { name: `protobuf, pages of ${PAGE_SIZE}`, encoding: 'protobuf', paged: true },
  json: { name: 'JSON, unpaged', encoding: 'json', paged: false },
  protobuf: { name: 'protobuf, unpaged', encoding: 'protobuf', paged: false },
};

/** Resolves with the number of bytes. An informer's first list asks for version 0, which the API server does not page. */
async function listAll(caller: Caller, { encoding, paged }: Form): Promise<number> {
  let bytes = 0;
  for (let query = paged ? `limit=${PAGE_SIZE}` : 'resourceVersion=0'; query;) {
    let ends = '';
    let last: Buffer[] = [];
    for await (const chunk of await caller.open(`/api/v1/configmaps?${query}`, { accept: ENCODINGS[encoding] })) {
      bytes += chunk.length;
      if (ends.length < 1000) ends += chunk.toString('latin1', 0, 1000);
      last = [...last.slice(-3), chunk];
    }
    const token = paged && CONTINUE_TOKEN.exec(ends + Buffer.concat(last).toString('latin1'))?.[0];
    query = token ? `limit=${PAGE_SIZE}&continue=${token}` : '';
  }
  return bytes;
}

/** A new sidecar lists all objects in each form in turn. Resolves with its peak RSS in each. */
export async function peaksOf(one: OneSidecar, from: number, objects: number, generations = 1) {
  const { cluster, client } = one.rig;
  // A ring by object has the cluster's own ConfigMaps too.
  const others = generations > 1 ? (await client.list(configMaps, { metadataOnly: true })).length : 0;
  await storeConfigMaps(cluster.controlPlane, {
    from,
    to: objects,
    namespaces: SERVED,
    bytes: OBJECT_BYTES,
    generations,
  });
  const path = `/api/v1/namespaces/${SERVED[Math.floor((objects - 1) / generations) % SERVED.length]}/${configMaps.resource}/stored-${objects - 1}`;
  await eventually(() => client.request({ method: 'GET', path, query: { resourceVersion: 0 } }), TIMEOUT_MS);
  await one.replace();

  const sidecar = sidecarOf(one.pod);
  const shown = () =>
    sidecarMetric(one.pod, SIDECAR_METRICS.objects, { resource: configMaps.resource, result: 'shown' });
  const peaks: Record<string, number> = {};
  await one.calling(async ({ proxied }) => {
    for (const [key, form] of Object.entries(FORMS)) {
      const before = await shown();
      resetPeak(sidecar);
      const bytes = await listAll(proxied, form);
      peaks[key] = peakMebibytes(sidecar);
      assert.equal((await shown()) - before, objects + others, `the list in ${form.name} was not whole`);
      assert.ok(bytes > objects * OBJECT_BYTES, `the list in ${form.name} had only ${bytes} bytes`);
    }
  });
  return peaks;
}

export function memory({ sidecar: { listed } }: Size) {
  const sizes = { small: listed / 10, large: listed };
  const peaks = Object.entries(sizes).flatMap(([size, objects]) =>
    Object.entries(FORMS).map(([key, { name }]): [string, Figure] => [
      `${size}.${key}`,
      figure(`${count(objects)} objects, ${name}`, 'MiB', ...(size === 'large' ? [atMost(100)] : [])),
    ]),
  );
  return scenario<string>({
    title: "Sidecar ring: a sidecar's peak RSS while its controller lists objects of 3 KB, all of them its own",
    contenders: ['ours'],
    rounds: 1,
    keeps: ONE_SIDECAR,
    figures: { ...Object.fromEntries(peaks), growth: figure('growth of the highest peak', '×', atMost(1.15)) },
    async measure(contender) {
      const one = await OneSidecar.of(contender);
      try {
        const small = await peaksOf(one, 0, sizes.small);
        const large = await peaksOf(one, sizes.small, sizes.large);
        const keyed = (size: string, values: Record<string, number>) =>
          Object.fromEntries(Object.entries(values).map(([key, value]) => [`${size}.${key}`, value]));
        const growth = Math.max(...Object.values(large)) / Math.max(...Object.values(small));
        return { ...keyed('small', small), ...keyed('large', large), growth };
      } finally {
        // The objects would still be there in another round.
        await Rig.stopKept(contender);
      }
    },
  });
}
