import assert from 'node:assert/strict';
import { join } from 'node:path';
import { RING_LABEL, UNASSIGNED, assignmentOf, webhookConfigurationName } from '../../src/api/labels';
import { RING_RESOURCE, type StoredRing } from '../../src/api/ring/schema';
import { HashRing, loadHash } from '../../src/placement/hash-ring';
import type { KubeClient } from '../../src/kube/client';
import { acquireLease } from '../../src/kube/election';
import { Informer } from '../../src/kube/informer';
import {
  type KubeObject,
  type ObjectMeta,
  configMaps,
  namespaces,
  secrets,
  webhookConfigurations,
} from '../../src/kube/resource';
import { systemClock } from '../../src/runtime/clock';
import { type ClusterOptions, LocalCluster } from '../../test/cluster/cluster';
import type { LocalPod } from '../../test/cluster/pod';
import { REFERENCE_IMAGES } from '../../test/reference/install';
import { eventually } from '../../test/support/eventually';
import { RING, assignmentIn, conditionsOf, readyShards } from '../../test/support/paas';
import { SHARDER_NAMESPACE, SHARD_NAMESPACE, UNSEEN_USER } from '../../test/support/stack';
import { type Contender, isThisProject } from '../scenario';
import { type InstallOptions, install } from './install';
import { cpuSeconds } from './meters';
import { hashKey } from './populate';

export const TIMEOUT_MS = 900_000;
/** Checking all objects competes with the sharder for CPU, so it waits until no label has changed for this long. */
const QUIET_MS = 300;

const ignore = () => undefined;
const isSharded = ({ metadata }: KubeObject) => metadata.namespace?.startsWith('team-');

/** A cluster for one contender. */
export class Rig {
  private static readonly keptRigs = new Map<Contender, { rig: Rig; value: Promise<unknown> }>();

  /** A fresh one, for one round. */
  static async during<T>(contender: Contender, round: (rig: Rig) => Promise<T>, options?: ClusterOptions): Promise<T> {
    const rig = await Rig.start(contender, options);
    try {
      return await round(rig);
    } finally {
      await rig.cluster.stop();
    }
  }

  /** One that is set up once, for all the rounds of the scenarios that have the same `keeps`. */
  static async kept<T>(contender: Contender, setUp: (rig: Rig) => Promise<T>): Promise<T> {
    if (!Rig.keptRigs.has(contender)) {
      const rig = await Rig.start(contender);
      Rig.keptRigs.set(contender, { rig, value: setUp(rig) });
    }
    return Rig.keptRigs.get(contender)!.value as Promise<T>;
  }

  static async stopKept(only?: Contender): Promise<void> {
    for (const [contender, { rig }] of Rig.keptRigs) {
      if (contender !== (only ?? contender)) continue;
      Rig.keptRigs.delete(contender);
      await rig.cluster.stop();
    }
  }

  private static async start(contender: Contender, options?: ClusterOptions): Promise<Rig> {
    const { CLUSTER_LOGS } = process.env;
    const cluster = await LocalCluster.start({
      // Clusters that run side by side cannot share the folder's kubeconfig.
      dir: CLUSTER_LOGS && join(CLUSTER_LOGS, contender),
      images: REFERENCE_IMAGES,
      admins: [UNSEEN_USER],
      ...options,
    });
    await cluster.client.create(namespaces, { metadata: { name: SHARD_NAMESPACE } });
    return new Rig(cluster, contender);
  }

  readonly client: KubeClient;
  /** When the watch last saw the ring's labels change on an object. */
  lastLabelAt = 0;
  private readonly labelledAt = new Map<string, number>();
  private readonly watches;

  private constructor(
    readonly cluster: LocalCluster,
    readonly contender: Contender,
  ) {
    this.client = cluster.client;
    this.watches = [secrets, configMaps].map((resource) => ({
      resource,
      cache: new Informer<KubeObject>(this.client, resource, {
        clock: systemClock,
        metadataOnly: true,
        onError: ignore,
      }),
    }));
  }

  get sharder(): LocalPod {
    return this.cluster.pods(SHARDER_NAMESPACE)[0];
  }

  /** Returns a function that divides the sharder's CPU time since now, in milliseconds, by a count. */
  meterCpu(): (count: number) => number | undefined {
    if (this.contender === 'bare') return () => undefined;
    const before = cpuSeconds(this.sharder);
    return (count) => (1000 * (cpuSeconds(this.sharder) - before)) / count;
  }

  /** Every Secret and ConfigMap of the scenario, as the watch has it. */
  *objects() {
    for (const { resource, cache } of this.watches) {
      for (const object of cache.values()) if (isSharded(object)) yield { resource, ...object };
    }
  }

  /** Like `lastLabelAt`, for some of the objects. */
  lastLabelOf(counts: (object: ObjectMeta) => boolean): number {
    const some = [...this.objects()].filter(({ metadata }) => counts(metadata));
    return some.reduce((last, { metadata }) => Math.max(last, this.labelledAt.get(metadata.uid) ?? 0), 0);
  }

  /** Follows the labels from now on. It costs the API server as much as a shard's watches do. */
  async watch(): Promise<void> {
    const labelsOf = (object?: KubeObject) => JSON.stringify(object ? assignmentIn(object) : UNASSIGNED);
    for (const { cache } of this.watches) {
      void cache.run(this.cluster.signal);
      await cache.whenSynced(this.cluster.signal);
      cache.events.on('change', (_, current, previous) => {
        if (labelsOf(current) === labelsOf(previous)) return;
        this.lastLabelAt = performance.now();
        if (current) this.labelledAt.set(current.metadata.uid, this.lastLabelAt);
      });
    }
  }

  /** A shard that holds and renews its Lease, and does nothing else. */
  async join(name: string) {
    const lease = { namespace: SHARD_NAMESPACE, name, identity: name, labels: { [RING_LABEL]: RING } };
    const held = await acquireLease(
      this.client,
      { ...lease, clock: systemClock, durationSeconds: 15, onError: ignore },
      this.cluster.signal,
    );
    assert.ok(held, `${name} did not get its Lease`);
    void held.run(this.cluster.signal);
    return held;
  }

  async install(options: InstallOptions = {}): Promise<void> {
    if (this.contender === 'bare') return;
    await install(this.cluster, this.contender, options);
    await eventually(() => this.client.get(webhookConfigurations, { name: webhookConfigurationName(RING) }));
  }

  /** Waits until there are this many shards, and the sharder has every object where it wants it. */
  async atRest(shards: number): Promise<void> {
    const hash = await loadHash();
    await eventually(async () => {
      assert.ok(performance.now() - this.lastLabelAt > QUIET_MS, 'labels are still being written');
      const ready = await readyShards(this.cluster);
      assert.equal(ready.length, shards, `the shards are ${ready}`);
      if (isThisProject(this.contender)) await this.assertConverged(shards);

      const hashRing = this.contender === 'reference' ? new HashRing(ready, hash) : undefined;
      for (const { metadata } of this.objects()) {
        const { shard = 'no shard', draining } = assignmentOf(RING, metadata.labels);
        const isHome = hashRing ? shard === hashRing.shardFor(hashKey(metadata)) : ready.includes(shard);
        if (!isHome || draining) assert.fail(`${metadata.namespace}/${metadata.name} is not at rest, on ${shard}`);
      }
    }, TIMEOUT_MS);
  }

  private async assertConverged(shards: number): Promise<void> {
    const { status } = await this.client.get<StoredRing>(RING_RESOURCE, { name: RING });
    assert.equal(status?.availableShards, shards, 'the status lags behind the Leases');
    const { reason, message } = (await conditionsOf(this.cluster)).Converged;
    assert.equal(reason, 'Converged', message);
  }
}
