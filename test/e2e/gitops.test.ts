import { setTimeout as sleep } from 'node:timers/promises';
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadAll } from 'js-yaml';
import { Code } from '../../src/index';
import { configMaps, webhookConfigurations } from '../../src/kube/resource';
import { recordHistory } from '../chaos/history';
import { ROOT } from '../support/build-runtime';
import { eventually } from '../support/eventually';
import { applyFolder, rolledOut } from '../support/install';
import * as paas from '../support/paas';
import { scratchFile } from '../support/scratch';
import { SHARDER_NAMESPACE, type StackOptions, leader, synthesize } from '../support/stack';
import { cluster, onCluster } from './support/suite';

const TEAMS = paas.numbered('team', 4);

/** All the options that the local API server has kinds for. */
const everything = (sharder = {}): StackOptions => ({
  sharder: { networkPolicy: {}, monitoring: { serviceMonitor: false, alerts: false }, ...sharder },
  controller: { replicas: undefined, autoscaling: { minReplicas: 1, maxReplicas: 4 } },
});

onCluster('shipped by GitOps', () => {
  let folder: string;
  const createProbe = () =>
    cluster.client.create(configMaps, { metadata: { namespace: 'team-0', generateName: 'probe-' } });

  test('the output passes kustomize build, applies to an empty cluster, and leaves no diff', async () => {
    folder = synthesize(cluster, everything());
    await applyFolder(cluster, folder, '--server-side');
    await rolledOut(cluster, SHARDER_NAMESPACE, 'deployment/sharder');
    await paas.createNamespaces(cluster, TEAMS);
    await paas.createApps(cluster, TEAMS);
    await paas.chainsAtRest(cluster, TEAMS);
    expect((await cluster.kubectl(['diff', '--server-side', '-f', folder])).stdout).toBe('');

    const base = synthesize(cluster, everything());
    writeFileSync(join(base, 'kustomization.yaml'), JSON.stringify({ resources: readdirSync(base) }));
    const { stdout: built } = await cluster.kubectl(['kustomize', base]);
    expect(loadAll(built).map((object: any) => object.kind)).toContain('ControllerRing');
    expect((await cluster.kubectl(['diff', '--server-side', '-f', '-'], built)).stdout).toBe('');
  });

  test('an upgrade to a new bundle under load loses no assignment', async () => {
    const source = `import ${JSON.stringify(join(ROOT, 'src/sharder/main'))}; console.log('{"msg":"upgraded"}');`;
    folder = synthesize(cluster, everything({ code: Code.fromBundle(scratchFile('next.ts', source)) }));
    const { 'team-0': home } = await paas.converged(cluster, TEAMS);
    const history = await recordHistory(cluster);
    const old = cluster.pods(SHARDER_NAMESPACE);

    let upgrading = true;
    const upgrade = (async () => {
      await applyFolder(cluster, folder, '--server-side');
      await Promise.all(old.map(({ ended }) => ended));
      return leader(cluster);
    })().finally(() => (upgrading = false));
    const shards = new Set();
    while (upgrading) {
      shards.add(paas.shardOf(await createProbe()));
      await sleep(20);
    }

    expect((await upgrade).log).toContain('upgraded');
    expect([...shards]).toEqual([home]);
    await paas.converged(cluster, TEAMS);
    expect(history.filter(({ previous }) => previous)).toEqual([]);
  });

  test("an uninstall blocks nobody's writes, half done or whole", async () => {
    const [, sharder, controller] = readdirSync(folder)
      .sort()
      .map((file) => join(folder, file));
    await cluster.kubectl(['delete', '--wait=false', '-f', sharder]);
    await eventually(async () => expect(paas.shardOf(await createProbe())).toBeUndefined());
    await cluster.kubectl(['label', 'namespace', 'team-0', 'still=writable']);

    await cluster.kubectl(['delete', '--wait=false', '-f', controller]);
    await eventually(async () => expect(await cluster.client.list(webhookConfigurations)).toEqual([]));
    await paas.createApps(cluster, TEAMS, ['after']);
  });
});
