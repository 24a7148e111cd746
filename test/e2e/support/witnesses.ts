/** Watches through the sidecars, beside their controllers, whose own watches a test cannot see. */
import { type Resource, keyOf, pathOf } from '../../../src/kube/resource';
import type { LocalPod } from '../../cluster/pod';
import { requestToken } from '../../cluster/volumes';
import { pods } from '../../support/resources';
import { ProxyClient, endpointOf } from './proxy-client';
import { cluster } from './suite';

/** Resolves with the objects that existed before the change, and that a pod's open watch then showed as ADDED. */
export async function shownAsNew(shards: LocalPod[], resource: Resource, change: () => Promise<unknown>) {
  const path = pathOf(resource, {});
  const { items, metadata } = await cluster.client.request<any>({ method: 'GET', path });
  const existing = new Set(items.map((item: any) => item.metadata.uid));
  const witnesses = await Promise.all(
    shards.map(async (pod) => {
      const token = await requestToken({ client: cluster.client, pod: await cluster.client.get(pods, pod) } as any);
      const client = new ProxyClient(endpointOf(pod), token, 'HTTP/2');
      const { events } = await client.watch(`${path}?watch=true&resourceVersion=${metadata.resourceVersion}`);
      return { pod, client, events };
    }),
  );
  // A sidecar keeps its shard until its connections have closed.
  const timer = setInterval(() => witnesses.forEach(({ pod, client }) => pod.terminating && client.close()), 20);
  try {
    await change();
  } finally {
    clearInterval(timer);
    for (const { client } of witnesses) client.close();
  }
  const events = witnesses.flatMap((witness) => witness.events).filter(({ type }) => type !== 'ERROR');
  expect(events).not.toEqual([]);
  return events
    .filter(({ type, object }) => type === 'ADDED' && existing.has(object.metadata.uid))
    .map(({ object }) => keyOf(object.metadata));
}
