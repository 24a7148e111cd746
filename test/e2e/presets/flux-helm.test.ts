/** Flux's source-controller and helm-controller. Each is sharded while the other runs as it is shipped. */
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { Presets, ShardingKey } from '../../../src/index';
import { configMaps } from '../../../src/kube/resource';
import { eventually } from '../../support/eventually';
import { createNamespaces, numbered } from '../../support/paas';
import { scratchFile, scratchFolder } from '../../support/scratch';
import { notReady } from '../support/conditions';
import { ringLife } from '../support/ring-life';
import { cluster } from '../support/suite';
import { type Operator, containerOf, controllerOf, crdsAreEstablished, onOperators, resourceOf } from './operator';

const NAMESPACE = 'flux-system';
const TEAMS = numbered('team', 8);
const releases = resourceOf('helm.toolkit.fluxcd.io/v2', 'HelmRelease');
const repositories = resourceOf('source.toolkit.fluxcd.io/v1', 'HelmRepository', 'helmrepositories');
const charts = resourceOf('source.toolkit.fluxcd.io/v1', 'HelmChart');

const fluxOperator = (name: string, ...flags: string[]): Operator => ({
  name,
  namespace: NAMESPACE,
  deployment: name,
  edit(manifest) {
    if (manifest.kind !== 'Deployment') return;
    const { args, env } = containerOf(manifest);
    env.push(
      { name: 'POD_IP', valueFrom: { fieldRef: { fieldPath: 'status.podIP' } } },
      { name: 'TMPDIR', value: '/tmp' },
    );
    args.push('--metrics-addr=127.0.0.1:8080', '--health-addr=127.0.0.1:9440', ...flags);
    args.push(
      '--leader-election-lease-duration=15s',
      '--leader-election-renew-deadline=10s',
      '--leader-election-retry-period=1s',
    );
  },
});
const source = fluxOperator('source-controller', '--storage-addr=127.0.0.1:9090', '--storage-adv-addr=$(POD_IP):9090');
const helm = fluxOperator('helm-controller', '--http-retry=0', '--requeue-dependency=1s');

function packedChart(): Buffer {
  const folder = scratchFolder();
  mkdirSync(join(folder, 'web/templates'), { recursive: true });
  scratchFile('Chart.yaml', 'apiVersion: v2\nname: web\nversion: 1.0.0\n', join(folder, 'web'));
  const configMap =
    'apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}\n  labels: { chart: web }\n';
  scratchFile('all.yaml', `${configMap}data:\n  round: "{{ .Values.round }}"\n`, join(folder, 'web/templates'));
  return execFileSync('tar', ['-cz', 'web'], { cwd: folder });
}

const chart = packedChart();
const entry = {
  name: 'web',
  version: '1.0.0',
  urls: ['web.tgz'],
  digest: createHash('sha256').update(chart).digest('hex'),
};
const index = JSON.stringify({ apiVersion: 'v1', entries: { web: [entry] } });
const repository = createServer(({ url }, response) => response.end(url!.endsWith('.tgz') ? chart : index));
beforeAll(() => once(repository.listen(0, '127.0.0.1'), 'listening'));
afterAll(() => void repository.close());

/** One release for each team, in the namespace that `homeOf` gives. Each round upgrades all, and installs one more. */
function releasesIn(homeOf: (team: string) => string) {
  const refs = TEAMS.map((team) => ({ namespace: homeOf(team), name: team }));
  let round = 0;
  return {
    async populate() {
      await crdsAreEstablished();
      await createNamespaces(cluster, TEAMS);
      const spec = { url: `http://127.0.0.1:${(repository.address() as AddressInfo).port}`, interval: '1h' };
      for (const namespace of new Set(TEAMS.map(homeOf)))
        await cluster.client.create(repositories, { metadata: { namespace, name: 'charts' }, spec });
    },
    async work() {
      refs.push({ namespace: homeOf(TEAMS[++round % TEAMS.length]), name: `added-${round}` });
      for (const metadata of refs) {
        const spec = {
          interval: '1h',
          chart: { spec: { chart: 'web', sourceRef: { kind: repositories.kind, name: 'charts' } } },
          values: { round },
          // A release whose controller was killed in the middle of it counts as failed, unsharded too.
          ...Object.fromEntries(
            ['install', 'upgrade'].map((step) => [step, { strategy: { name: 'RetryOnFailure', retryInterval: '1s' } }]),
          ),
          ...(metadata !== refs[0] && { dependsOn: [refs[0]] }),
        };
        await cluster.client.apply(releases, { metadata, spec } as any, 'user');
      }
      await eventually(async () => {
        expect(notReady(await cluster.client.list(releases))).toEqual([]);
        const made = await cluster.client.list(configMaps, { labelSelector: 'chart=web' });
        expect(made.map(({ data }) => data!.round)).toEqual(refs.map(() => `${round}`));
      }, 180_000);
    },
  };
}

const leaseOf = ({ name }: Operator) => ({ namespace: NAMESPACE, name: `${name}-leader-election` });
const isRelease = ({ resource }) => resource === releases.resource;
const rootOf = (name: string) => `${releases.group}/${releases.kind}/${NAMESPACE}/${name}`;

onOperators('source-controller', [source, helm], () => {
  const audit = { leaderElectionLease: leaseOf(source), resources: [repositories, charts] };
  const controller = controllerOf(source, () => Presets.fluxSourceController(), audit, helm);
  ringLife(controller, { units: () => TEAMS, ...releasesIn((team) => team) });
});

onOperators('helm-controller, by namespace', [source, helm], () => {
  const audit = { leaderElectionLease: leaseOf(helm), resources: [releases], mustOwn: isRelease };
  const controller = controllerOf(helm, () => Presets.fluxHelmController(), audit, source);
  ringLife(controller, { units: () => TEAMS, ...releasesIn((team) => team) });
});

onOperators('helm-controller, by object', [source, helm], () => {
  const audit = {
    leaderElectionLease: leaseOf(helm),
    resources: [releases],
    mustOwn: isRelease,
    unitOf: ({ name }) => rootOf(name),
  };
  const controller = controllerOf(
    helm,
    () => ({ ...Presets.fluxHelmController(), key: ShardingKey.OBJECT }),
    audit,
    source,
  );
  ringLife(controller, { units: () => TEAMS.map(rootOf), ...releasesIn(() => NAMESPACE) });
});
