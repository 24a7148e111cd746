/** The example's objects, as an administrator sees them. */
import assert from 'node:assert/strict';
import pMap from 'p-map';
import { RING_LABEL, assignmentOf, recordOf } from '../../src/api/labels';
import { RING_RESOURCE } from '../../src/api/ring/schema';
import { apps } from '../../src/example/app';
import {
  type KubeObject,
  type ObjectRef,
  configMaps,
  events,
  keyOf,
  leases,
  namespaces,
  secrets,
} from '../../src/kube/resource';
import type { LocalCluster } from '../cluster/cluster';
import { eventually } from './eventually';

export const RING = 'paas-controller';
export const CHAIN = [apps, secrets, configMaps];

export const numbered = (prefix: string, count: number) => Array.from({ length: count }, (_, i) => `${prefix}-${i}`);

export async function createNamespaces({ client }: LocalCluster, names: string[]): Promise<void> {
  await pMap(names, async (name) => void (await client.create(namespaces, { metadata: { name } })), { concurrency: 8 });
}

export async function createApps({ client }: LocalCluster, where: string[], names = ['web']): Promise<void> {
  const all = where.flatMap((namespace) => names.map((name) => ({ metadata: { namespace, name }, spec: {} })));
  await pMap(all, async (app) => void (await client.create(apps, app)), { concurrency: 8 });
}

/** The shards that hold their Leases. */
export async function readyShards({ client }: LocalCluster, ring = RING): Promise<string[]> {
  const all = await client.list(leases, { labelSelector: `${RING_LABEL}=${ring}` });
  return all
    .filter(({ metadata, spec }) => spec?.holderIdentity === metadata.name)
    .map(({ metadata }) => metadata.name);
}

export async function conditionsOf({ client }: LocalCluster, name = RING): Promise<Record<string, any>> {
  const { metadata, status } = await client.get<any>(RING_RESOURCE, { name });
  assert.equal(status?.observedGeneration, metadata.generation, `the status of ring ${name} is not current`);
  return Object.fromEntries(status.conditions.map((condition: any) => [condition.type, condition]));
}

/** The shard of each namespace. Throws unless that is a ready shard, and all of the namespace is at rest on it. */
export async function placements(cluster: LocalCluster, names: string[], ring = RING, resources = CHAIN) {
  const { client } = cluster;
  const ready = await readyShards(cluster, ring);
  const all = new Map((await client.list(namespaces)).map(({ metadata }) => [metadata.name, metadata]));
  const shards: Record<string, string> = {};
  for (const name of names) {
    const { shard = 'no shard', draining } = recordOf(ring, all.get(name));
    assert.ok(ready.includes(shard), `namespace ${name} is on ${shard}, which is not among ${ready}`);
    assert.ok(!draining, `namespace ${name} is in transit`);
    shards[name] = shard;
  }
  for (const resource of resources) {
    for (const { metadata } of await client.list<any>(resource, { metadataOnly: true })) {
      const shard = shards[metadata.namespace];
      const actual = assignmentOf(ring, metadata.labels);
      const isStray = shard && (actual.shard !== shard || actual.draining);
      assert.ok(!isStray, `${resource.kind} ${keyOf(metadata)} has ${JSON.stringify(actual)}, not ${shard}`);
    }
  }
  return shards;
}

/** Waits until every App has its Secret and its ConfigMap, and was last reconciled by its namespace's shard. */
export function chainsAtRest(cluster: LocalCluster, names: string[], timeoutMs?: number) {
  return eventually(async () => {
    const [allApps, ...children] = await Promise.all(CHAIN.map((resource) => cluster.client.list<any>(resource)));
    const shards = await placements(cluster, names);
    const existing = children.map((objects) => new Set(objects.map(({ metadata }) => keyOf(metadata))));
    for (const { metadata, status } of allApps.filter(({ metadata }) => names.includes(metadata.namespace))) {
      const key = keyOf(metadata);
      assert.ok(
        existing.every((keys) => keys.has(key)),
        `App ${key} lacks its Secret or its ConfigMap`,
      );
      assert.equal(status?.shard, shards[metadata.namespace], `App ${key} was last reconciled by ${status?.shard}`);
    }
    return shards;
  }, timeoutMs);
}

/** Waits for a condition to have this reason, and returns its message. */
export function conditionBecomes(cluster: LocalCluster, type: string, reason: string, ring = RING): Promise<string> {
  return eventually(async () => {
    const condition = (await conditionsOf(cluster, ring))[type];
    assert.equal(condition.reason, reason, `${type} is ${condition.reason}, not ${reason}: ${condition.message}`);
    return condition.message;
  });
}

/** Waits for a warning Event on the ring, and returns the messages of all that have this reason. */
export function warningEvents({ client }: LocalCluster, reason: string, ring = RING): Promise<string[]> {
  return eventually(async () => {
    const fieldSelector = `type=Warning,reason=${reason},involvedObject.name=${ring}`;
    const found = await client.list<any>(events, { fieldSelector });
    assert.ok(found.length > 0, `ring ${ring} has no Event ${reason}`);
    return found.map(({ message }) => message);
  });
}

/** An object's labels, or a Namespace's record. */
export const assignmentIn = ({ metadata }: KubeObject, ring = RING) =>
  metadata.namespace ? assignmentOf(ring, metadata.labels) : recordOf(ring, metadata);

export const shardOf = (object: KubeObject, ring = RING) => assignmentIn(object, ring).shard;

export async function annotateApp({ client }: LocalCluster, ref: ObjectRef, annotations: object): Promise<void> {
  await client.patch(apps, ref, { metadata: { annotations } });
}

/** Waits until the sharder knows every shard, wants no more moves, and the labels agree. Users may be at work. */
export function converged(cluster: LocalCluster, names: string[], ring = RING, resources = CHAIN) {
  return eventually(async () => {
    const { status } = await cluster.client.get<any>(RING_RESOURCE, { name: ring });
    const { reason, message } = (await conditionsOf(cluster, ring)).Converged;
    assert.equal(
      status.availableShards,
      (await readyShards(cluster, ring)).length,
      'the status lags behind the Leases',
    );
    assert.equal(reason, 'Converged', message);
    return placements(cluster, names, ring, resources);
  });
}
