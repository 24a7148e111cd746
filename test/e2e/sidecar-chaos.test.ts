import { CLUSTER_OPTIONS, SidecarChaos } from '../chaos/sidecar/run';
import { brokenOf } from '../support/sidecar-stack';
import { cluster, onClusterWithSidecars } from './support/suite';

/** Those that main/sidecar-ring.test.ts does not have. */
const FAULTS = [
  'a namespace is pinned to another shard',
  'a canary pool comes, and goes',
  'a shard is drained, first under a pause, and uncordoned',
  'a Namespace gets a shard label',
  'SIGKILL of a whole pod, for good',
  "SIGKILL of the leading sharder between a round's two steps",
];

onClusterWithSidecars(
  'chaos in a sidecar ring, under steady load',
  () => {
    let chaos: SidecarChaos;

    beforeAll(async () => {
      chaos = await SidecarChaos.start(cluster, 1, 1 / 3);
    });

    test.each(FAULTS)('the ring recovers from: %s', (fault) => chaos.inject(fault), 420_000);

    test('every promise held throughout', async () => {
      const verdict = await chaos.verdict();
      process.stdout.write(`${chaos.summary()}\n`);
      expect(brokenOf(verdict)).toEqual([]);
    });
  },
  CLUSTER_OPTIONS,
);
