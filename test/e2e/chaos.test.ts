import { FAULTS } from '../chaos/faults';
import { Chaos } from '../chaos/run';
import { UNSEEN_USER, deploy } from '../support/stack';
import { cluster, onCluster } from './support/suite';

onCluster(
  'chaos, under steady load',
  () => {
    let chaos: Chaos;

    beforeAll(async () => {
      await deploy(cluster, { env: { WORK_MS: 100 } });
      chaos = await Chaos.start(cluster, 1, { largeApps: 10, load: 1 / 3 });
    });

    test.each(Object.keys(FAULTS))('the ring recovers from: %s', (fault) => chaos.inject(fault));

    test('every promise held throughout', async () => {
      const verdict = await chaos.verdict();
      process.stdout.write(`${chaos.summary()}\n`);
      expect(Object.entries(verdict).filter(([, violations]) => violations.length > 0)).toEqual([]);
    });
  },
  { admins: [UNSEEN_USER] },
);
