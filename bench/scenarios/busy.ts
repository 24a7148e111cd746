/** What one object that is written all the time costs its own namespace, under the example's controller. */
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { Duration } from 'cdk8s';
import { EnvFieldPaths, EnvValue, Probe } from 'cdk8s-plus-28';
import { buildSync } from 'esbuild';
import { pinAnnotation } from '../../src/api/labels';
import { apps } from '../../src/example/app';
import { type Resource, configMaps, namespaces } from '../../src/kube/resource';
import { type Change, recordHistory } from '../../test/chaos/history';
import { machineNow } from '../../test/support/clock';
import { eventually } from '../../test/support/eventually';
import { rolledOut } from '../../test/support/install';
import { keepWriting } from '../../test/support/neighbours';
import * as paas from '../../test/support/paas';
import { pods } from '../../test/support/resources';
import { SHARD_NAMESPACE, synthesize } from '../../test/support/stack';
import { applyStack } from '../rig/install';
import { Rig, TIMEOUT_MS } from '../rig/rig';
import { atMost, count, figure, scenario } from '../scenario';
import type { Size } from '../sizes';
import { constructsOf, treeOf } from '../trees';

const NAMESPACE = 'team-busy';
const { GO_CONTROLLER } = process.env;

async function install({ cluster, contender }: Rig): Promise<void> {
  const [constructs, tree, outfile] = [constructsOf(contender), treeOf(contender), join(cluster.dir, 'example.js')];
  const entryPoints = [join(tree, 'src/example/controller.ts')];
  buildSync({ entryPoints, outfile, tsconfig: join(tree, 'tsconfig.json'), bundle: true, platform: 'node' });
  cluster.images.example = GO_CONTROLLER ? [GO_CONTROLLER] : [process.execPath, outfile];
  const controller = {
    replicas: 2,
    code: constructs.Code.fromImage('example'),
    readiness: Probe.fromHttpGet('/readyz'),
    env: { POD_IP: EnvValue.fromFieldRef(EnvFieldPaths.POD_IP) },
    args: GO_CONTROLLER ? ['--health-address=[$(POD_IP)]:8081'] : [],
  };
  const sharder = { replicas: 1, leaseDuration: undefined };
  const stack = { sharder, ring: { settleTime: Duration.seconds(1) }, controller };
  await applyStack(cluster, contender, synthesize(cluster, stack, constructs));
}

async function setUp(rig: Rig, appCount: number) {
  const { cluster, client } = rig;
  await install(rig);
  await paas.createNamespaces(cluster, [NAMESPACE]);
  await paas.createApps(cluster, [NAMESPACE], paas.numbered('app', appCount));
  const history = await recordHistory(cluster);
  const pin = (shard: string | null) =>
    client.patch(namespaces, { name: NAMESPACE }, { metadata: { annotations: { [pinAnnotation(paas.RING)]: shard } } });

  async function atRest(): Promise<string> {
    await rolledOut(cluster, SHARD_NAMESPACE, `deployment/${paas.RING}`);
    await paas.chainsAtRest(cluster, [NAMESPACE], TIMEOUT_MS);
    return (await paas.converged(cluster, [NAMESPACE]))[NAMESPACE];
  }

  /** Resolves with the seconds until every object has another shard's label. */
  async function timed(move: (home: string, changes: () => Change[]) => Promise<number>, busy?: Resource) {
    const home = await atRest();
    // Not the first of a list, whose label is written before the API server has much to do.
    const name = `app-${Math.floor((2 * appCount) / 3)}`;
    const stop = busy && (await keepWriting(cluster, { resource: busy, namespace: NAMESPACE, name }));
    const from = history.length;
    const startedAt = await move(home, () => history.slice(from));
    const arrived = await eventually(() => {
      const found = history
        .slice(from)
        .filter(
          ({ kind, namespace, shard = home }) => kind !== 'Namespace' && namespace === NAMESPACE && shard !== home,
        );
      assert.ok(found.length >= paas.CHAIN.length * appCount, `only ${found.length} objects have moved`);
      return found;
    }, TIMEOUT_MS);
    await stop?.();
    await pin(null);
    return (Math.max(...arrived.map(({ seenAt }) => seenAt)) - startedAt) / 1000;
  }

  const handOver = async (home: string) => {
    await pin((await paas.readyShards(cluster)).find((shard) => shard !== home)!);
    return machineNow();
  };
  const failOver = async (home: string, changes: () => Change[]) => {
    await client.delete(pods, { namespace: SHARD_NAMESPACE, name: home });
    const isRelease = ({ kind, name, holder }: Change) => kind === 'Lease' && name === home && holder !== home;
    return (await eventually(() => changes().find(isRelease) ?? assert.fail(`${home} holds its Lease`))).seenAt;
  };
  return {
    handOver: (busy?: Resource) => timed(handOver, busy),
    failOver: (busy?: Resource) => timed(failOver, busy),
  };
}

export const busy = ({ busyApps, noisyRounds }: Size) =>
  scenario({
    title:
      `A namespace of ${count(busyApps)} Apps, with one object that is written 50 times a second, on ` +
      (GO_CONTROLLER ? 'the Go example' : '`./shard`'),
    contenders: ['ours'],
    rounds: noisyRounds,
    keeps: 'busy',
    figures: {
      handover: figure('a quiet handover, from the pin to the last label', 's'),
      busyApp: figure('with a busy App', '×', atMost(2)),
      failover: figure('a quiet failover, from the release to the last label', 's'),
      busyChild: figure('with a busy ConfigMap', '×', atMost(1.2)),
    },
    async measure(contender) {
      const { handOver, failOver } = await Rig.kept(contender, (rig) => setUp(rig, busyApps));
      const [failover, withChild] = [await failOver(), await failOver(configMaps)];
      const [handover, withApp] = [await handOver(), await handOver(apps)];
      return { handover, busyApp: withApp / handover, failover, busyChild: withChild / failover };
    },
  });
