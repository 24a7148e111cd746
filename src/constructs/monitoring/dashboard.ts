/** The Grafana dashboard. Its variables are written without braces, because Flux would substitute `${name}`. */
import { type MetricSpec, SHARDER_METRICS as M, SHARD_METRICS as S, SIDECAR_METRICS as P } from '../../api/metrics';

type Query = readonly [expr: string, legend: string];
type Panel = readonly [title: string, unit: string, ...queries: Query[]];

const DATASOURCE = { type: 'prometheus', uid: '$datasource' };
const COLUMNS = 3;
const [WIDTH, HEIGHT] = [24 / COLUMNS, 8];

const ofRing = (name: string) => `${name}{controllerring="$ring"}`;
const perSecond = (name: string) => `rate(${ofRing(name)}[$__rate_interval])`;
const grouped = (by: string) => (by ? ` by (${by}) ` : '');

/** During a change of leader, two replicas report the same gauge. */
const level = ({ name }: MetricSpec, by = '') => `max${grouped(by)}(${ofRing(name)})`;
const total = ({ name }: MetricSpec, by: string) => `sum${grouped(by)}(${ofRing(name)})`;
const rate = ({ name }: MetricSpec, by = '') => `sum${grouped(by)}(${perSecond(name)})`;
const quantiles = ({ name }: MetricSpec): Query[] =>
  [50, 99].map((p) => [`histogram_quantile(${p / 100}, sum by (le) (${perSecond(`${name}_bucket`)}))`, `p${p}`]);

const ROWS: Record<string, Panel[]> = {
  Ring: [
    ['Shards', 'short', [level(M.availableShards), 'available'], [level(M.shards), 'all']],
    [
      'Shards by state, in a label ring',
      'short',
      [`sum by (state) (${level(M.shardState, 'shard, state')})`, '{{state}}'],
    ],
    ['Conditions (1 is healthy)', 'short', [level(M.condition, 'type'), '{{type}}']],
    ['Load', 'short', [level(M.load, 'shard'), '{{shard}}']],
    ['Namespaces', 'short', [level(M.namespaces, 'shard'), '{{shard}}']],
    ['Imbalance', 'short', [level(M.imbalance), 'busiest / optimum'], [level(M.oversized), 'oversized namespaces']],
    ['Work rate', 'short', [total(S.workRate, 'pod'), '{{pod}}']],
    ['Cordoned shards', 'short', [level(M.cordoned, 'shard'), '{{shard}}']],
  ],
  Pools: [
    ['Ready shards of each pool', 'short', [level(M.poolShards, 'pool'), '{{pool}}']],
    [
      'Namespaces of each pool',
      'short',
      [level(M.poolNamespaces, 'pool'), '{{pool}}: wanted'],
      [
        `sum by (pool) (${level(M.namespaces, 'shard')} * on (shard) group_left (pool) ${level(M.shardPool, 'shard, pool')})`,
        '{{pool}}: served',
      ],
    ],
    ['Load of each pool', 'short', [level(M.poolLoad, 'pool'), '{{pool}}']],
  ],
  Moves: [
    [
      'Objects labelled',
      'ops',
      [rate(M.assignments), 'assigned'],
      [rate(M.movements), 'moved'],
      [rate(M.drains), 'drained'],
    ],
    ['Pause of a handover', 's', ...quantiles(M.handover)],
    ['Left behind', 'short', [level(M.strays), 'stray objects'], [level(M.stuckDrains), 'stuck drains']],
  ],
  Sharder: [
    ['Leaders', 'short', [`sum(${M.leader.name})`, 'leaders']],
    ['Admission', 's', ...quantiles(M.admission)],
    ['Certificate expires in', 's', [`min(${M.certificateExpiry.name} > 0) - time()`, 'time left']],
  ],
  Sidecars: [
    ['Refused writes', 'ops', [rate(P.refusals, 'reason'), '{{reason}}']],
    ['Requests', 'ops', [rate(P.requests, 'handling'), '{{handling}}']],
    ['Objects in lists and watches', 'ops', [rate(P.objects, 'result'), '{{result}}']],
    ['Shards at work', 'short', [level(M.shardAtWork, 'shard'), '{{shard}}']],
    ['Pods at work', 'short', [level(P.atWork, 'pod'), '{{pod}}']],
    ['Evictions', 'ops', [rate(M.evictions, 'reason'), '{{reason}}']],
  ],
  'Shards written in TypeScript': [
    ['Reconciles', 'ops', [rate(S.reconciles, 'result'), '{{result}}']],
    ['Reconcile time', 's', ...quantiles(S.reconcile)],
    ['Running reconciles', 'short', [total(S.active, 'pod'), '{{pod}}']],
    ['Queue depth', 'short', [total(S.queueDepth, 'pod'), '{{pod}}']],
    ['Wait in the queue', 's', ...quantiles(S.queueWait)],
    ['Slow reconciles', 'ops', [rate(S.slowReconciles, 'resource'), '{{resource}}']],
    ['API requests', 'ops', [rate(S.apiRequests, 'code'), '{{code}}']],
    ['API request time', 's', ...quantiles(S.apiRequest)],
    ['Cached objects', 'short', [total(S.cached, 'pod'), '{{pod}}']],
  ],
};

function layOut(): object[] {
  const panels: object[] = [];
  let y = 0;
  for (const [row, members] of Object.entries(ROWS)) {
    panels.push({ type: 'row', title: row, gridPos: { x: 0, y: y++, w: 24, h: 1 } });
    for (const [index, [title, unit, ...queries]] of members.entries()) {
      panels.push({
        type: 'timeseries',
        title,
        datasource: DATASOURCE,
        gridPos: { x: (index % COLUMNS) * WIDTH, y: y + Math.floor(index / COLUMNS) * HEIGHT, w: WIDTH, h: HEIGHT },
        fieldConfig: { defaults: { unit, min: 0 }, overrides: [] },
        targets: queries.map(([expr, legendFormat], i) => ({ refId: String.fromCharCode(65 + i), expr, legendFormat })),
      });
    }
    y += Math.ceil(members.length / COLUMNS) * HEIGHT;
  }
  return panels.map((panel, index) => ({ id: index + 1, ...panel }));
}

export function dashboardJson(): string {
  const ring = {
    name: 'ring',
    label: 'Ring',
    type: 'query',
    datasource: DATASOURCE,
    query: `label_values(${M.shards.name}, controllerring)`,
    // Whenever the time range changes.
    refresh: 2,
    sort: 1,
  };
  const dashboard = {
    uid: 'controller-sharding',
    title: 'Controller sharding',
    schemaVersion: 39,
    refresh: '30s',
    time: { from: 'now-3h', to: 'now' },
    templating: { list: [{ name: 'datasource', label: 'Data source', type: 'datasource', query: 'prometheus' }, ring] },
    panels: layOut(),
  };
  return `${JSON.stringify(dashboard, undefined, 2)}\n`;
}
