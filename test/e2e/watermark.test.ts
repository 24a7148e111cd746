import { setTimeout as sleep } from 'node:timers/promises';
import { Duration } from 'cdk8s';
import { pinAnnotation } from '../../src/api/labels';
import { configMaps, namespaces } from '../../src/kube/resource';
import type { LocalPod } from '../cluster/pod';
import { machineNow } from '../support/clock';
import { eventually } from '../support/eventually';
import * as paas from '../support/paas';
import { SHARDER_NAMESPACE, UNSEEN_USER, deploy, leader } from '../support/stack';
import { cluster, onCluster } from './support/suite';
import { answersFromCache, shardGivenBy } from './support/webhook';

const TEAMS = paas.numbered('team', 30);

/**
 * Stalls the replica's watches, and keeps asking it while `move` takes the namespace to another shard.
 * Resolves with the answers that it gave after the leader had written the new shard on the Namespace.
 */
async function answersAfterMove(pod: LocalPod, name: string, move: (pin: object) => Promise<unknown>) {
  const homes = await paas.converged(cluster, TEAMS);
  const target = (await paas.readyShards(cluster)).find((shard) => shard !== homes[name])!;
  await answersFromCache(pod, TEAMS);
  const resume = cluster.proxy.stallWatches(pod.name);
  const answers: { askedAt: number; shard?: string }[] = [];
  let asking = true;
  const asked = (async () => {
    for (; asking; await sleep(20)) answers.push({ askedAt: machineNow(), shard: await shardGivenBy(pod, name) });
  })();
  try {
    await move({ annotations: { [pinAnnotation(paas.RING)]: target } });
    await eventually(() => expect(answers.at(-1)?.shard).toBe(target));
  } finally {
    asking = false;
    await asked;
    resume();
  }
  const record = cluster.proxy.requests.findLast(
    ({ method, path }) => method === 'PATCH' && path === `/api/v1/namespaces/${name}`,
  )!;
  const said = answers.filter(({ askedAt }) => askedAt > record.at).map(({ shard }) => shard);
  return { old: homes[name], said };
}

onCluster(
  "admission from a cache of Namespaces that has reached the leader's watermark",
  () => {
    const follower = async () => {
      const leading = await leader(cluster);
      return cluster.pods(SHARDER_NAMESPACE).find((pod) => pod !== leading)!;
    };

    beforeAll(async () => {
      await deploy(cluster, { sharder: { sweepInterval: Duration.seconds(1) }, controller: { replicas: 2 } });
      await paas.createNamespaces(cluster, TEAMS);
    });

    test('a follower whose watches are stalled does not miss a handover', async () => {
      const [name] = TEAMS;
      const { old, said } = await answersAfterMove(await follower(), name, (metadata) =>
        cluster.client.patch(namespaces, { name }, { metadata }),
      );
      expect(said).not.toContain(old);
    });

    test('a leader whose watches are stalled does not take a new Namespace for the deleted one of its name', async () => {
      const [, name] = TEAMS;
      const { old, said } = await answersAfterMove(await leader(cluster), name, async (metadata) => {
        await cluster.kubectl(['delete', 'namespace', name]);
        await cluster.client.create(namespaces, { metadata: { name, ...metadata } });
        // For the sweep to find.
        await cluster.clientOf(UNSEEN_USER).create(configMaps, { metadata: { namespace: name, name: 'stray' } });
      });
      expect(said).not.toContain(old);
    });

    test('a follower goes back to its cache under a new leader', async () => {
      const old = await leader(cluster);
      await cluster.kubectl(['delete', 'pod', `--namespace=${old.namespace}`, old.name]);
      await eventually(async () => expect((await follower()).ready).toBe(true));
      await answersFromCache(await follower(), TEAMS);
    });
  },
  { proxied: true, admins: [UNSEEN_USER] },
);
