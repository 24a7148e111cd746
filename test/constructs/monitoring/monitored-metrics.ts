/** What the alert rules and the dashboard read, for tests that check that it is served. */
import { SHARDER_METRICS, SHARD_METRICS, SIDECAR_METRICS } from '../../../src/api/metrics';
import { alertRules } from '../../../src/constructs/monitoring/alerts';
import { dashboardJson } from '../../../src/constructs/monitoring/dashboard';

/** As series are named, so a histogram's has `_bucket`. One with labels is served only once it has a value. */
export const MONITORED_METRICS = [
  ...new Set((JSON.stringify(alertRules()) + dashboardJson()).match(/controller_sharding_\w+/g)),
].sort();

export const isOfSidecarRing = (series: string) =>
  [...Object.values(SIDECAR_METRICS), SHARDER_METRICS.evictions, SHARDER_METRICS.shardAtWork].some(({ name }) =>
    series.startsWith(name),
  ) && series !== SHARD_METRICS.workRate.name;

export const MONITORED_LABEL_RING_METRICS = MONITORED_METRICS.filter((series) => !isOfSidecarRing(series));
