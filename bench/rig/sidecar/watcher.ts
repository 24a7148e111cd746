/**
 * A controller that only caches the tenants' objects of the resources in WATCH. It says what it has been shown on
 * /metrics, and in its last line of output. With ELECTS_IN, it elects a leader in that namespace. It knows nothing of
 * sharding, unless LABEL_RING has it hold a Lease and select its shard's objects.
 */
import { randomUUID } from 'node:crypto';
import { HEALTH_PORT, RING_LABEL, SHARD_ENV, shardLabel } from '../../../src/api/labels';
import { type ElectionOptions, type HeldLease, acquireLease } from '../../../src/kube/election';
import { messageOf } from '../../../src/kube/errors';
import { Informer } from '../../../src/kube/informer';
import { connect } from '../../../src/kube/kubeconfig';
import { type KubeObject, type Resource, configMaps, secrets } from '../../../src/kube/resource';
import { systemClock as clock } from '../../../src/runtime/clock';
import { healthServer } from '../../../src/runtime/health';
import { runGroup } from '../../../src/runtime/runnable';
import { terminationSignal, whenAborted } from '../../../src/runtime/signals';
import { machineNow } from '../../../test/support/clock';

/** Times are on the machine's clock. */
export interface Shown {
  objects: number;
  changes: number;
  lastAddedAt: number;
  /** By namespace. */
  readonly lastAddedIn: Record<string, number>;
  /** Absent while it waits to lead. */
  workingSince?: number;
}

const limitRanges: Resource = { group: '', version: 'v1', resource: 'limitranges', kind: 'LimitRange' };

const { WATCH = '', ELECTS_IN, LABEL_RING } = process.env;
const [ring, name, namespace] = [SHARD_ENV.ring, SHARD_ENV.name, SHARD_ENV.leaseNamespace].map(
  (variable) => process.env[variable]!,
);
const onError = (error: unknown) => console.error(messageOf(error));

async function main(): Promise<void> {
  const stop = terminationSignal();
  const client = connect('watcher');
  const shown: Shown = { objects: 0, changes: 0, lastAddedAt: 0, lastAddedIn: {} };
  const informers = [secrets, configMaps, limitRanges]
    .filter(({ resource }) => WATCH.includes(resource))
    .map(
      (resource) =>
        new Informer<KubeObject>(client, resource, {
          clock,
          onError,
          labelSelector: LABEL_RING ? `${shardLabel(ring)}=${name}` : undefined,
          trim: ({ metadata: { namespace, name, uid, resourceVersion } }) => ({
            metadata: { namespace, name, uid, resourceVersion },
          }),
        }),
    );
  for (const { events } of informers) {
    events.on('change', (key, current, previous) => {
      if (!key.startsWith('team-')) return;
      shown.changes++;
      shown.objects += Number(!previous) - Number(!current);
      if (current && !previous) shown.lastAddedAt = shown.lastAddedIn[current.metadata.namespace!] = machineNow();
    });
  }

  const health = healthServer(
    HEALTH_PORT,
    () => true,
    () => Promise.resolve(JSON.stringify(shown)),
  );
  let lease: HeldLease | undefined;
  await runGroup([stop], async ({ signal, start }) => {
    const acquire = (options: Pick<ElectionOptions, 'namespace' | 'name' | 'identity' | 'labels'>) =>
      acquireLease(client, { ...options, clock, durationSeconds: 15, onError }, signal);
    if (LABEL_RING) lease = await acquire({ namespace, name, identity: name, labels: { [RING_LABEL]: ring } });
    // As in controller-runtime, the caches fill before the election.
    start(health, ...informers);
    if (ELECTS_IN) {
      await Promise.all(informers.map((informer) => informer.whenSynced(signal)));
      lease = await acquire({ namespace: ELECTS_IN, name: 'watcher', identity: randomUUID() });
    }
    if (lease) start(lease);
    if (!signal.aborted) shown.workingSince = machineNow();
    await whenAborted(signal);
  });
  await lease?.release();
  console.log(JSON.stringify(shown));
  process.exit(0);
}

void main();
