/** Every metric, for the programs that serve them and the rules and panels that read them. */

export interface MetricSpec<T = 'counter' | 'gauge' | 'histogram', L = readonly string[]> {
  readonly type: T;
  readonly name: string;
  readonly help: string;
  /** No label grows with the number of namespaces or objects. */
  readonly labels: L;
}

const metric =
  <T extends MetricSpec['type']>(type: T) =>
  <const L extends readonly string[]>(name: string, labels: L, help: string): MetricSpec<T, L> => ({
    type,
    name: `controller_sharding_${name}`,
    labels,
    help,
  });
const counter = metric('counter');
const gauge = metric('gauge');
const histogram = metric('histogram');

const RING = ['controllerring'] as const;
const RING_WITH_UID = [...RING, 'uid'] as const;
const RESOURCE = [...RING, 'group', 'resource'] as const;
const POOL = [...RING, 'pool'] as const;
const SHARD = [...RING, 'namespace', 'shard'] as const;

export type ResourceLabels = Record<(typeof RESOURCE)[number], string>;

export function resourceLabels(ring: string, { group, resource }: { group: string; resource: string }): ResourceLabels {
  return { controllerring: ring, group, resource };
}

/** Gauges about rings and shards come from the leader alone. */
export const SHARDER_METRICS = {
  assignments: counter('assignments_total', RESOURCE, 'Objects without a shard that were given one.'),
  movements: counter('movements_total', RESOURCE, 'Objects relabelled from one shard to another.'),
  drains: counter('drains_total', RESOURCE, 'Objects that a shard was asked to give up.'),
  calculations: counter('ring_calculations_total', RING, 'Times that placement was worked out.'),
  shardInfo: gauge('shard_info', [...SHARD, 'uid'], '1 for each shard Lease.'),
  shardState: gauge('shard_state', [...SHARD, 'state'], '1 for the state that a shard is in, 0 for the others.'),
  shardAtWork: gauge('shard_at_work', [...RING, 'shard'], 'In a sidecar ring: 1 for a shard that is at work, else 0.'),
  shards: gauge('controllerring_status_shards', RING_WITH_UID, 'Shard Leases of the ring.'),
  availableShards: gauge('controllerring_status_available_shards', RING_WITH_UID, 'Those that their shards hold.'),
  generation: gauge('controllerring_metadata_generation', RING_WITH_UID, "The generation of the ring's spec."),
  observedGeneration: gauge('controllerring_observed_generation', RING_WITH_UID, 'The one that its status describes.'),
  condition: gauge('controllerring_condition', [...RING, 'type', 'reason'], '1 if the condition is True, else 0.'),
  load: gauge('shard_load', [...RING, 'shard'], 'The weight of the namespaces on a shard.'),
  namespaces: gauge('shard_namespaces', [...RING, 'shard'], 'Namespaces on a shard.'),
  imbalance: gauge('imbalance_ratio', RING, "The busiest shard's load, divided by the least that it could be."),
  oversized: gauge('oversized_namespaces', RING, 'Namespaces with more work than a shard should have.'),
  shardPool: gauge('shard_pool', [...POOL, 'shard'], '1 for the pool of each shard, in a ring that has pools.'),
  poolShards: gauge('pool_ready_shards', POOL, 'Ready shards of a pool.'),
  poolNamespaces: gauge('pool_namespaces', POOL, 'Namespaces that belong to a pool, wherever they run now.'),
  poolLoad: gauge('pool_load', POOL, 'The weight of those namespaces.'),
  cordoned: gauge('shard_cordoned', [...RING, 'shard'], '1 for each shard that is cordoned or being drained.'),
  strays: gauge('stray_objects', RING, 'Objects known not to be on their shard.'),
  stuckDrains: gauge('stuck_drains', RING, 'Drains that were not acknowledged in time; one at most a namespace.'),
  blocked: gauge(
    'blocked_object',
    [...RING, 'object', 'cause'],
    '1 for an object or a Namespace that keeps a move from ending; ten at most a ring.',
  ),
  throttled: counter('throttled_requests_total', [], 'Requests that API Priority and Fairness turned away.'),
  evictions: counter('evictions_total', [...RING, 'reason'], "Pods of a sidecar ring's shards that were evicted."),
  handover: histogram('handover_duration_seconds', RING, 'How long a handover paused a namespace.'),
  admission: histogram('admission_duration_seconds', RING, 'How long an answer to the API server took.'),
  certificateExpiry: gauge('certificate_expiry_timestamp_seconds', [], 'When the certificate being served expires.'),
  leader: gauge('leader', [], '1 on the replica that leads, else 0.'),
};

/** One name for both kinds of shard, so that an autoscaler asks for the same metric. */
const workRate = gauge(
  'work_rate',
  RING,
  "A shard's work for each second: seconds of reconciling, or behind a sidecar writes and events.",
);

/** Served by `./shard`. */
export const SHARD_METRICS = {
  reconciles: counter(
    'reconciles_total',
    [...RESOURCE, 'result'],
    'Reconciles: success, error, terminal, timeout or aborted.',
  ),
  slowReconciles: counter('slow_reconciles_total', RESOURCE, 'Reconciles that ran for longer than their slowAfterMs.'),
  reconcile: histogram('reconcile_duration_seconds', RESOURCE, 'How long a reconcile took.'),
  active: gauge('active_reconciles', RESOURCE, 'Reconciles that are running.'),
  queueDepth: gauge('queue_depth', RESOURCE, 'Objects that wait for a worker.'),
  queueWait: histogram('queue_wait_seconds', RESOURCE, 'How long an object waited for a worker.'),
  cached: gauge('cached_objects', RESOURCE, "Objects in this shard's cache."),
  acknowledgements: counter('drain_acknowledgements_total', RESOURCE, 'Drains that this shard acknowledged.'),
  apiRequests: counter('api_requests_total', [...RING, 'method', 'code'], 'Requests to the API server.'),
  apiRequest: histogram('api_request_duration_seconds', [...RING, 'method'], 'How long one took, with its retries.'),
  workRate,
};

/** Served by the sidecar. */
export const SIDECAR_METRICS = {
  requests: counter(
    'sidecar_requests_total',
    [...RING, 'handling'],
    "The controller's requests, by what became of them.",
  ),
  refusals: counter('sidecar_refused_writes_total', [...RING, 'reason'], 'Writes that were refused.'),
  objects: counter('sidecar_objects_total', [...RESOURCE, 'result'], 'Objects in lists and watches: shown or hidden.'),
  atWork: gauge('sidecar_at_work', RING, '1 while the pod holds its shard and the controller is at work, else 0.'),
  leading: gauge('sidecar_leading', RING, '1 while the controller may lead and write, else 0.'),
  workRate,
};
