/** The alerts and the dashboard's queries, as Prometheus reads them. */
import { spawnSync } from 'node:child_process';
import { SHARDER_METRICS as M, SIDECAR_METRICS } from '../../src/api/metrics';
import { paas } from '../constructs/paas';
import { scratchFile, scratchFolder } from '../support/scratch';
import { findPromtool } from './promtool';

const app = paas({ sharder: { monitoring: {} } });
const rules = app.get('PrometheusRule', 'sharder').spec;
const dashboard = JSON.parse(app.get('ConfigMap', 'sharder-dashboard').data['controller-sharding.json']);
const queries: string[] = dashboard.panels.flatMap(({ targets = [] }: any) => targets.map(({ expr }: any) => expr));

let promtool: string | undefined;
try {
  promtool = findPromtool();
} catch (error: any) {
  if (process.env.CI === 'true') throw error;
  console.warn(`Skipping the tests of the rules: ${error.message}`);
}

(promtool ? describe : describe.skip)('with promtool', () => {
  function run(args: string[], files: Record<string, object>) {
    const cwd = scratchFolder();
    for (const [name, content] of Object.entries(files)) scratchFile(name, JSON.stringify(content), cwd);
    const { status, stdout, stderr } = spawnSync(promtool!, args, { cwd, encoding: 'utf8', timeout: 60_000 });
    expect(status === 0 ? '' : `exit ${status}: ${stdout}${stderr}`).toBe('');
    return stdout;
  }

  const MINUTES = 70;
  const DAY = 86_400;
  const steady = (value: number) => `${value}+0x${MINUTES}`;
  const ofRing = (name: string, labels = '') => `${name}{pod="a",controllerring="paas"${labels}}`;
  const bucket = (le: string) => ofRing(`${M.admission.name}_bucket`, `,le="${le}"`);
  const [LEADER, EXPIRY] = [M.leader, M.certificateExpiry].map(({ name }) => `${name}{pod="a"}`);
  const READY = ofRing(M.condition.name, ',type="Ready"');
  const PAUSED = ofRing(M.condition.name, ',type="HandoversAllowed"');
  const NAMESPACES = ofRing(M.namespaces.name, ',shard="s"');
  const [AVAILABLE, STUCK, STRAYS, IMBALANCE] = [M.availableShards, M.stuckDrains, M.strays, M.imbalance].map(
    ({ name }) => ofRing(name),
  );
  const refused = (reason: string) => ofRing(SIDECAR_METRICS.refusals.name, `,reason="${reason}"`);
  const AT_WORK = ofRing(M.shardAtWork.name, ',shard="paas-0"');
  const notConverged = (reason: string) => ofRing(M.condition.name, `,type="Converged",reason="${reason}"`);
  const HEALTHY = {
    [LEADER]: steady(1),
    [`${M.leader.name}{pod="b"}`]: steady(0),
    [EXPIRY]: steady(31 * DAY),
    [`${M.certificateExpiry.name}{pod="starting"}`]: steady(0),
    [READY]: steady(1),
    [ofRing(M.condition.name, ',type="Converged"')]: steady(0),
    [AVAILABLE]: steady(3),
    [AT_WORK]: steady(1),
    [ofRing(M.shardAtWork.name, ',shard="paas-1"')]: steady(1),
    [STUCK]: steady(0),
    [STRAYS]: steady(0),
    [IMBALANCE]: steady(1.15),
    [NAMESPACES]: steady(20),
    [bucket('0.5')]: `0+1000x${MINUTES}`,
    [bucket('1')]: `0+1001x${MINUTES}`,
    [bucket('+Inf')]: `0+1001x${MINUTES}`,
  };
  /** A fault of the last three minutes. */
  const brief = (before: number, after: number) => `${before}+0x${MINUTES - 3} ${after}+0x2`;

  const CASES: [name: string, series: Record<string, string>, alert?: string][] = [
    ['healthy', {}],
    ['nobody leads', { [LEADER]: steady(0) }, 'NoLeader'],
    ['the leader is gone', { [LEADER]: '1 stale' }, 'NoLeader'],
    ['not Ready', { [READY]: steady(0) }, 'RingNotReady'],
    ['no shards', { [AVAILABLE]: steady(0) }, 'NoShards'],
    [
      'a pool without shards',
      { [ofRing(M.condition.name, ',reason="PoolUnavailable"')]: steady(0) },
      'PoolUnavailable',
    ],
    ['one shard that is not at work', { [AT_WORK]: steady(0) }, 'ShardNotAtWork'],
    ['a shard that takes eight minutes to start', { [AT_WORK]: '1+0x61 0+0x8' }],
    ['a stalled rollout', { [notConverged('RolloutStalled')]: steady(0) }, 'NotConverging'],
    ['a blocked eviction', { [notConverged('EvictionBlocked')]: steady(0) }, 'NotConverging'],
    ['an unsharded replica that stays', { [notConverged('OriginalRunning')]: steady(0) }, 'NotConverging'],
    ['an install of ten minutes', { [notConverged('OriginalRunning')]: '_x60 0+0x10' }],
    ['one move after another', { [notConverged('Moving')]: steady(0) }],
    [
      'a misfit',
      { [ofRing(M.condition.name, ',type="ControllerFits",reason="WritesRefused"')]: steady(0) },
      'ControllerMisfit',
    ],
    ['a pause that was forgotten', { [PAUSED]: steady(0) }, 'Paused'],
    ['a pause of half an hour', { [PAUSED]: '1+0x39 0+0x30' }],
    ['a drain that is tried again and again', { [STUCK]: '1 1 0 '.repeat(24).trim() }, 'DrainStuck'],
    [
      'an object that refuses',
      { [ofRing(M.blocked.name, ',object="secrets shop/web",cause="403"')]: steady(1) },
      'ObjectBlocked',
    ],
    ['rejected requests', { [M.throttled.name]: `0+5x${MINUTES}` }, 'Throttled'],
    ['a burst of rejected requests', { [M.throttled.name]: '0+0x50 99+0x19' }],
    ['strays', { [STRAYS]: steady(2) }, 'StrayObjects'],
    [
      'a refused write that is retried every 17 minutes',
      { [refused('ClusterScoped')]: '1+0x16 2+0x16 3+0x16 4+0x16 5+0x2' },
      'WritesRefused',
    ],
    ['a burst of refused writes', { [refused('NoLease')]: '0+0x50 99+0x19' }],
    ['imbalance', { [IMBALANCE]: steady(1.6) }, 'Imbalanced'],
    ['too few namespaces to balance', { [IMBALANCE]: steady(1.6), [NAMESPACES]: steady(1.25) }],
    ['slow admission', { [bucket('0.5')]: `0+900x${MINUTES}` }, 'AdmissionSlow'],
    ['an old certificate', { [EXPIRY]: steady(6 * DAY) }, 'CertificateExpiring'],
    [
      'brief faults',
      {
        ...Object.fromEntries([LEADER, READY, AVAILABLE].map((series) => [series, brief(1, 0)])),
        ...Object.fromEntries([STUCK, STRAYS, IMBALANCE].map((series) => [series, brief(0, 2)])),
      },
    ],
  ];

  test('the rules are valid', () => {
    expect(run(['check', 'rules', 'rules.json'], { 'rules.json': rules })).toContain('16 rules found');
  });

  test('each alert fires for its own fault alone, and none without one', () => {
    const tests = CASES.map(([name, series, alert]) => ({
      name,
      interval: '1m',
      input_series: Object.entries({ ...HEALTHY, ...series }).map(([series, values]) => ({ series, values })),
      promql_expr_test: [
        {
          expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
          eval_time: `${MINUTES}m`,
          exp_samples: alert ? [{ labels: `{alertname="ControllerSharding${alert}"}`, value: 1 }] : [],
        },
      ],
    }));
    run(['test', 'rules', 'test.json'], { 'rules.json': rules, 'test.json': { rule_files: ['rules.json'], tests } });
    const tested = new Set(CASES.flatMap(([, , alert]) => (alert ? [`ControllerSharding${alert}`] : [])));
    expect(new Set(rules.groups[0].rules.map(({ alert }: any) => alert))).toEqual(tested);
  });

  test("every panel's query parses", () => {
    const records = queries.map((query, index) => ({
      record: `panel:${index}`,
      expr: query.replaceAll('$__rate_interval', '5m'),
    }));
    const output = run(['check', 'rules', 'panels.json'], {
      'panels.json': { groups: [{ name: 'panels', rules: records }] },
    });
    expect(output).toContain('43 rules found');
  });
});
