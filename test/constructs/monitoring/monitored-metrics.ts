/** What the alert rules and the dashboard read, for tests that check that it is served. */
import { SHARD_METRICS } from '../../../src/api/metrics';
import { alertRules } from '../../../src/constructs/monitoring/alerts';
import { dashboardJson } from '../../../src/constructs/monitoring/dashboard';

/** As series are named, so a histogram's has `_bucket`. One with labels is served only once it has a value. */
export const MONITORED_METRICS = [
  ...new Set((JSON.stringify(alertRules()) + dashboardJson()).match(/controller_sharding_\w+/g)),
].sort();

const isOfShard = (series: string) =>
  Object.values(SHARD_METRICS).some(({ name }) => name === series.replace(/_bucket$/, ''));

export const MONITORED_SHARD_METRICS = MONITORED_METRICS.filter(isOfShard);
export const MONITORED_SHARDER_METRICS = MONITORED_METRICS.filter((series) => !isOfShard(series));
