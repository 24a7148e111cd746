import { join } from 'node:path';
import { EnvFieldPaths, EnvValue, Probe } from 'cdk8s-plus-28';
import { pinAnnotation } from '../../src/api/labels';
import { apps } from '../../src/example/app';
import { Code, ShardedController } from '../../src/index';
import { namespaces } from '../../src/kube/resource';
import { Chaos } from '../chaos/run';
import { QUICK_GO, run } from '../package/project';
import { ROOT } from '../support/build-runtime';
import { eventually } from '../support/eventually';
import { applyFolder, rolledOut } from '../support/install';
import { keepWriting } from '../support/neighbours';
import { RING, chainsAtRest, createApps, createNamespaces, numbered, placements, readyShards } from '../support/paas';
import { allReconciles } from '../support/records';
import {
  LEASE_SECONDS,
  SHARD_NAMESPACE,
  type StackOptions,
  THREE_DEEP,
  UNSEEN_USER,
  deploy,
  recordingController,
  synthesize,
} from '../support/stack';
import { cluster, describeUnless, onCluster } from './support/suite';

const { GO_CONTROLLER = '' } = process.env;
const FAULTS = ['scale 3 → 6 → 2', 'SIGKILL of a shard, for good', 'rolling update'];

/** Below level 2, zap drops most lines of a message after its hundredth in a second, and reconciles seem never to end. */
const flags = [`--lease-duration=${LEASE_SECONDS}s`, '--zap-log-level=2', '--zap-time-encoding=nanos'];
const controller = {
  code: Code.fromImage('example.com/go-controller:1'),
  env: { POD_IP: EnvValue.fromFieldRef(EnvFieldPaths.POD_IP) },
  args: ['--health-address=[$(POD_IP)]:8081', ...flags],
  readiness: Probe.fromHttpGet('/readyz'),
  liveness: Probe.fromHttpGet('/healthz'),
};
const images = { 'example.com/go-controller': [GO_CONTROLLER] };

const addTypeScriptShards: StackOptions['extend'] = (chart, ring) => {
  new ShardedController(chart, 'TypeScript', { ring, name: 'typescript', ...recordingController(cluster) });
};

describeUnless(GO_CONTROLLER ? undefined : 'npm run test:go builds and runs it', 'the Go example', () => {
  onCluster(
    'deployed by its cdk8s app in Go',
    () => {
      test('its three shards serve every namespace', async () => {
        const [output, teams] = [join(cluster.dir, 'dist'), numbered('team', 6)];
        const synth = [join(ROOT, 'node_modules/.bin/cdk8s'), 'synth', `--output=${output}`];
        await run(join(ROOT, 'examples/go-controller/deploy'), synth, {
          CDK8S_CHECK_UPGRADE: 'false',
          ...QUICK_GO,
        });
        await applyFolder(cluster, output);
        await rolledOut(cluster, SHARD_NAMESPACE, `deployment/${RING}`);
        await createNamespaces(cluster, teams);
        await createApps(cluster, teams);
        await eventually(async () => expect(new Set(Object.values(await chainsAtRest(cluster, teams))).size).toBe(3));
      });

      test('an App that is written all the time is handed over', async () => {
        const [name] = numbered('team', 1);
        const home = (await placements(cluster, [name]))[name];
        const target = (await readyShards(cluster)).find((shard) => shard !== home)!;
        const stop = await keepWriting(cluster, { resource: apps, namespace: name, name: 'web' }, 200);
        await cluster.client.patch(
          namespaces,
          { name },
          { metadata: { annotations: { [pinAnnotation(RING)]: target } } },
        );
        await eventually(async () => expect(await placements(cluster, [name])).toEqual({ [name]: target }), 45_000);
        await stop();
      });
    },
    { images },
  );

  onCluster(
    'under steady load',
    () => {
      let chaos: Chaos;

      beforeAll(async () => {
        await deploy(cluster, { controller });
        chaos = await Chaos.start(cluster, 1, { largeApps: 10, load: 1 / 3 });
      });

      test.each(FAULTS)('a ring of Go shards recovers from: %s', (fault) => chaos.inject(fault));

      test('TypeScript shards join it', async () => {
        await deploy(cluster, { controller, extend: addTypeScriptShards });
        await eventually(async () => expect(await readyShards(cluster)).toHaveLength(5));
      });

      test.each(FAULTS)('the mixed ring recovers from: %s', (fault) => chaos.inject(fault));

      test('every promise held throughout, by the records of both kinds of shard', async () => {
        expect(Object.entries(await chaos.verdict()).filter(([, violations]) => violations.length > 0)).toEqual([]);
        const workers = allReconciles(cluster).map(
          ({ shard, kind }) => `${shard.startsWith(RING) ? 'Go' : 'TypeScript'} ${kind}`,
        );
        expect(new Set(workers)).toEqual(new Set(['Go App', 'Go Secret', 'TypeScript App', 'TypeScript Secret']));
      });
    },
    { admins: [UNSEEN_USER], images },
  );

  onCluster(
    'with a kind that it may not list',
    () => {
      test('it takes no Lease and says why, until it may', async () => {
        const single = { ...controller, replicas: 1 };
        const ring = { resources: THREE_DEEP.slice(0, 1) };
        await applyFolder(cluster, synthesize(cluster, { ring, controller: single }));
        await eventually(() => {
          expect(cluster.pods(SHARD_NAMESPACE)[0].log).toMatch(/the cache of ConfigMap cannot sync: .* is forbidden/);
        });
        expect(await readyShards(cluster)).toEqual([]);

        await deploy(cluster, { controller: single });
        await eventually(async () => expect(await readyShards(cluster)).toHaveLength(1));
      });
    },
    { images },
  );
});
