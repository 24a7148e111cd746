import { Duration } from 'cdk8s';
import { WebhookCertificate } from '../../../src';
import { type MetricSpec, SHARDER_METRICS as M, SHARD_METRICS, SIDECAR_METRICS } from '../../../src/api/metrics';
import { MONITORED_METRICS } from './monitored-metrics';
import { paas } from '../paas';

const monitoring = { labels: { release: 'prometheus' }, interval: Duration.seconds(15) };
const app = paas({ sharder: { monitoring }, controller: { monitoring } });
const endpoint = { port: 'health', path: '/metrics', honorLabels: true, interval: '15s' };

test("the ServiceMonitor reaches port 8081 of the sharder's pods, and keeps the metrics' own labels", () => {
  const { metadata, spec } = app.get('ServiceMonitor', 'sharder');
  const service = app.get('Service', 'sharder');
  expect(metadata).toMatchObject({ namespace: 'sharding-system', labels: monitoring.labels });
  expect(spec).toEqual({ selector: { matchLabels: service.metadata.labels }, endpoints: [endpoint] });
  expect(service.spec.ports).toContainEqual({ name: 'health', port: 8081, targetPort: 'health' });
  expect(app.container('sharder').ports).toContainEqual({ name: 'health', containerPort: 8081 });
  expect(app.get('PrometheusRule', 'sharder').metadata.labels).toMatchObject(monitoring.labels);
});

test('the PodMonitor reaches port 8081 of the shards, even of an image', () => {
  const selector = { matchLabels: app.pod('paas').metadata.labels };
  expect(app.get('PodMonitor', 'paas').spec).toEqual({ selector, podMetricsEndpoints: [endpoint] });
  expect(app.container('paas').ports).toEqual([{ name: 'health', containerPort: 8081 }]);
});

test.each([
  [undefined, []],
  [{ serviceMonitor: false }, ['PrometheusRule', 'ConfigMap']],
  [{ alerts: false, dashboard: false }, ['ServiceMonitor']],
])('monitoring %j emits %j', (monitoring, kinds) => {
  const parts = paas({ sharder: { monitoring } })
    .all()
    .filter(({ apiVersion, metadata }) => apiVersion.startsWith('monitoring.') || metadata.labels?.grafana_dashboard);
  expect(parts.map(({ kind }) => kind)).toEqual(kinds);
});

test('rules and panels read only series that the programs declare', () => {
  const declared = [M, SHARD_METRICS, SIDECAR_METRICS]
    .flatMap<MetricSpec>(Object.values)
    .map(({ type, name }) => (type === 'histogram' ? `${name}_bucket` : name));
  expect(MONITORED_METRICS.length).toBeGreaterThan(20);
  expect(declared).toEqual(expect.arrayContaining(MONITORED_METRICS));
});

test('a short-lived certificate is not always about to expire', () => {
  const certificate = WebhookCertificate.builtIn({ validity: Duration.hours(6) });
  const { spec } = paas({ sharder: { monitoring, certificate } }).get('PrometheusRule', 'sharder');
  expect(spec.groups[0].rules.at(-1).expr).toMatch(/ < 3600$/);
});
