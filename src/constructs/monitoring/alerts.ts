/** The alert rules. Each aggregates over replicas, so that a change of leader does not reset its `for` timer. */
import { SHARDER_METRICS as M, SIDECAR_METRICS } from '../../api/metrics';

const WEEK_SECONDS = 7 * 86_400;
const RING = '{{ $labels.controllerring }}';
const DESCRIBE = `"kubectl describe controllerring ${RING}"`;

const STUCK_REASONS = ['RolloutStalled', 'EvictionBlocked', 'OriginalRunning'];

const byRing = (expression: string) => `max by (controllerring) (${expression})`;

function alert(name: string, severity: string, lasting: string, expr: string, summary: string, description: string) {
  return {
    alert: `ControllerSharding${name}`,
    expr,
    for: lasting,
    labels: { severity },
    annotations: { summary, description },
  };
}

export function alertRules(certificateValiditySeconds = Infinity): object[] {
  // A certificate is renewed when a third of its validity is left, so at a sixth the renewal is overdue.
  const expiryMargin = Math.min(WEEK_SECONDS, Math.floor(certificateValiditySeconds / 6));
  return [
    alert(
      'NoLeader',
      'critical',
      '5m',
      `absent(${M.leader.name} == 1)`,
      'No sharder leads, or none is scraped.',
      "Nothing fails over, and the alerts about rings are blind. Check the sharder's pods and their logs.",
    ),
    alert(
      'RingNotReady',
      'critical',
      '5m',
      `${byRing(`${M.condition.name}{type="Ready"}`)} == 0`,
      `Ring ${RING} is not Ready.`,
      `Its objects may get no shard. ${DESCRIBE} gives the reason and the fix.`,
    ),
    alert(
      'NoShards',
      'critical',
      '5m',
      `${byRing(M.availableShards.name)} == 0`,
      `Ring ${RING} has no available shard.`,
      "Nothing is reconciled. Check that the controller's pods run and hold their Leases.",
    ),
    alert(
      'PoolUnavailable',
      'critical',
      '5m',
      `${byRing(`${M.condition.name}{reason="PoolUnavailable"}`)} == 0`,
      `A pool of ring ${RING} has no shard for its namespaces.`,
      `Nothing is reconciled in them. ${DESCRIBE} names the pool.`,
    ),
    alert(
      'ShardNotAtWork',
      'critical',
      '10m',
      `max by (controllerring, shard) (${M.shardAtWork.name}) == 0`,
      `Shard {{ $labels.shard }} of ring ${RING} is not at work.`,
      `Nothing is reconciled in its namespaces. "shardctl status ${RING}" says what it waits for.`,
    ),
    alert(
      'NotConverging',
      'warning',
      '15m',
      `max by (controllerring, reason) (${M.condition.name}{type="Converged",reason=~"${STUCK_REASONS.join('|')}"}) == 0`,
      `Ring ${RING} cannot finish a rollout or a move: {{ $labels.reason }}.`,
      `Until it does, some namespaces may not be served. ${DESCRIBE} gives the cause.`,
    ),
    alert(
      'ControllerMisfit',
      'warning',
      '15m',
      `max by (controllerring, reason) (${M.condition.name}{type="ControllerFits"}) == 0`,
      `The controller of ring ${RING} does not fit its ring: {{ $labels.reason }}.`,
      `Some of its work may never be done. ${DESCRIBE} gives the fix.`,
    ),
    alert(
      'Paused',
      'warning',
      '1h',
      `${byRing(`${M.condition.name}{type="HandoversAllowed"}`)} == 0`,
      `Ring ${RING} has been paused for an hour.`,
      `New shards get no share, and pools, pins and drains wait. Run "shardctl resume ${RING}".`,
    ),
    alert(
      'DrainStuck',
      'warning',
      '15m',
      // The gauge can dip while a handover is tried again.
      `${byRing(`max_over_time(${M.stuckDrains.name}[5m])`)} > 0`,
      `A shard of ring ${RING} does not acknowledge a drain.`,
      `The namespace keeps running where it is, but cannot move. ${DESCRIBE} names the object.`,
    ),
    alert(
      'ObjectBlocked',
      'warning',
      '15m',
      `max by (controllerring, object, cause) (max_over_time(${M.blocked.name}[5m])) > 0`,
      `Ring ${RING} cannot move {{ $labels.object }}: {{ $labels.cause }}.`,
      'Its namespace stays where it is. If that shard is dead, the object and its owners are not reconciled.',
    ),
    alert(
      'Throttled',
      'warning',
      '15m',
      `sum(rate(${M.throttled.name}[5m])) > 0`,
      "The API server keeps turning the sharder's requests away.",
      'Failovers take longer. Give the sharder more seats in API Priority and Fairness.',
    ),
    alert(
      'StrayObjects',
      'warning',
      '15m',
      `${byRing(M.strays.name)} > 0`,
      `Ring ${RING} has objects that are not on their shard.`,
      `They may not be reconciled. ${DESCRIBE} says which writes fail.`,
    ),
    alert(
      'WritesRefused',
      'warning',
      '30m',
      // Controllers back off for up to 1,000 s between retries.
      `sum by (controllerring, reason) (rate(${SIDECAR_METRICS.refusals.name}[20m])) > 0`,
      `The sidecars of ring ${RING} keep refusing the controller's writes: {{ $labels.reason }}.`,
      `Some of its work is never done. "shardctl status ${RING}" names the last write that was refused.`,
    ),
    alert(
      'Imbalanced',
      'info',
      '1h',
      // With fewer than two namespaces a shard, even the best placement can be this uneven.
      `${byRing(M.imbalance.name)} > 1.5 and avg by (controllerring) (${M.namespaces.name}) >= 2`,
      `The busiest shard of ring ${RING} carries over 1.5 times the optimum.`,
      'Look for pins, large groups and stuck drains, or switch from Hash to Balanced placement.',
    ),
    alert(
      'AdmissionSlow',
      'warning',
      '10m',
      `histogram_quantile(0.99, sum by (controllerring, le) (rate(${M.admission.name}_bucket[5m]))) > 0.5`,
      `One in a hundred admissions of ring ${RING} takes over 0.5 s.`,
      "Every create in the ring waits for one. Check the sharder's CPU and the API server's latency.",
    ),
    alert(
      'CertificateExpiring',
      'warning',
      '5m',
      // A replica that has no certificate yet reports 0.
      `min(${M.certificateExpiry.name} > 0) - time() < ${expiryMargin}`,
      "The certificate of the sharder's webhook is about to expire.",
      "After that, new objects are labelled late. Check the sharder's logs, or whatever renews its Secret.",
    ),
  ];
}
