/** Stands in for sidecars: holds a Lease with a report for each pod of a namespace, for as long as that pod lasts. */
import { RING_LABEL, SIDECAR_REPORT_ANNOTATION, shardLabel } from '../../../src/api/labels';
import type { SidecarReport } from '../../../src/api/reports/sidecar';
import { acquireLease } from '../../../src/kube/election';
import { Informer } from '../../../src/kube/informer';
import { type KubeObject, type Resource, namespaces } from '../../../src/kube/resource';
import { systemClock as clock } from '../../../src/runtime/clock';
import { runAll } from '../../../src/runtime/runnable';
import { anySignal } from '../../../src/runtime/signals';
import type { LocalCluster } from '../../cluster/cluster';

export const pods: Resource = { group: '', version: 'v1', resource: 'pods', kind: 'Pod' };

const LEASE_SECONDS = 6;
/** A pod takes a moment to start, in which the sharder can take the Lease of its namesake. */
const START_MS = 1000;

export class BareShards {
  /** By shard, what to report in place of the truth. */
  readonly overrides = new Map<string, Partial<SidecarReport>>();
  private readonly running = new Map<string, AbortController>();
  private readonly namespaces: Informer<KubeObject>;

  constructor(
    private readonly cluster: LocalCluster,
    private readonly ring: string,
    private readonly namespace: string,
  ) {
    const options = { clock, metadataOnly: true, onError: () => undefined };
    const members = new Informer(cluster.client, pods, { ...options, namespace });
    this.namespaces = new Informer(cluster.client, namespaces, options);
    members.events.on('change', (_, current, previous) => {
      const uid = current && !current.metadata.deletionTimestamp ? current.metadata.uid : undefined;
      if (previous && previous.metadata.uid !== uid) this.running.get(previous.metadata.uid)?.abort();
      if (uid && !this.running.has(uid)) void this.hold(current!.metadata.name, uid);
    });
    void runAll(cluster.signal, [members, this.namespaces]);
  }

  namespacesOf(shard: string): string[] {
    const placed = [...this.namespaces.values()].filter(
      ({ metadata }) => metadata.labels?.[shardLabel(this.ring)] === shard,
    );
    return placed.map(({ metadata }) => metadata.name).sort();
  }

  private async hold(name: string, podUid: string): Promise<void> {
    const stop = new AbortController();
    this.running.set(podUid, stop);
    const signal = anySignal(stop.signal, this.cluster.signal);
    const annotations = () => {
      const report = { podUid, namespaces: this.namespacesOf(name).length, gaining: 0, refused: {} };
      return { [SIDECAR_REPORT_ANNOTATION]: JSON.stringify({ ...report, ...this.overrides.get(name) }) };
    };
    await clock.sleep(START_MS, signal);
    const options = {
      clock,
      namespace: this.namespace,
      name,
      identity: name,
      labels: { [RING_LABEL]: this.ring },
      annotations: annotations(),
      durationSeconds: LEASE_SECONDS,
      onError: () => undefined,
    };
    const lease = await acquireLease(this.cluster.client, options, signal);
    lease?.annotate(annotations);
    await lease?.run(signal);
    await lease?.release();
  }
}
