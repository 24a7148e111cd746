import assert from 'node:assert/strict';
import { randomBytes, randomUUID } from 'node:crypto';
import type { ControlPlane } from '../../../test/cluster/control-plane';

/** etcd takes 128 operations in a transaction. */
const BATCH = 125;

interface Stored {
  readonly from: number;
  readonly to: number;
  readonly namespaces: readonly string[];
  readonly bytes: number;
  /** So many in a row form a chain of owners. */
  readonly generations?: number;
}

/**
 * Stores ConfigMaps straight in the cluster's etcd, many times faster than the API server creates them. It reads JSON
 * there as well as protobuf. Resolves when they are stored, which may be before the API server has cached them.
 */
export async function storeConfigMaps(
  { etcdUrl }: ControlPlane,
  { from, to, namespaces, bytes, generations = 1 }: Stored,
): Promise<void> {
  const creationTimestamp = new Date().toISOString().replace(/\.\d+/, '');
  let last = {};
  const put = (index: number) => {
    const own = { name: `stored-${index}`, uid: randomUUID() };
    const ownerReferences =
      index % generations ? [{ apiVersion: 'v1', kind: 'ConfigMap', ...last, controller: true }] : undefined;
    const metadata = {
      namespace: namespaces[Math.floor(index / generations) % namespaces.length],
      ...own,
      ownerReferences,
    };
    last = own;
    // Repeated, so that it compresses about as well as real objects do.
    const text = randomBytes(bytes / 20)
      .toString('hex')
      .repeat(10);
    const object = {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { ...metadata, creationTimestamp },
      data: { text },
    };
    const key = `/registry/configmaps/${metadata.namespace}/${metadata.name}`;
    return { requestPut: { key: btoa(key), value: btoa(JSON.stringify(object)) } };
  };
  for (let start = from; start < to; start += BATCH) {
    const success = Array.from({ length: Math.min(BATCH, to - start) }, (_, offset) => put(start + offset));
    const response = await fetch(`${etcdUrl}/v3/kv/txn`, { method: 'POST', body: JSON.stringify({ success }) });
    const answer = await response.text();
    assert.ok(response.ok, `etcd answered ${answer}`);
  }
}
