import pMap from 'p-map';
import { RING_LABEL, weightAnnotation } from '../../src/api/labels';
import { fairShare } from '../../src/placement/fair-share';
import { loadsOf } from '../../src/placement/loads';
import { heldSpec } from '../../src/kube/lease';
import { leases, namespaces } from '../../src/kube/resource';
import { recordHistory } from '../chaos/history';
import { eventually } from '../support/eventually';
import { RING, conditionsOf, numbered, placements } from '../support/paas';
import { SHARD_NAMESPACE, deploy, leader } from '../support/stack';
import { scrape } from './support/scrape';
import { cluster, onCluster } from './support/suite';

/** ZIPF_SIZE=10000x50 runs the large case, which takes minutes. */
const [NAMESPACES, SHARDS] = (process.env.ZIPF_SIZE ?? '1000x10').split('x').map(Number);
const NAMES = numbered('n', NAMESPACES);
const WEIGHTS = NAMES.map((_, rank) => Math.round(1e6 / (rank + 1)));
const TOTAL = WEIGHTS.reduce((sum, weight) => sum + weight);
const TIMEOUT_MS = 120 * NAMESPACES;

// The namespaces have a stated weight and no objects, so a shard need be no more than a Lease.
onCluster(`${NAMESPACES} Zipf-weighted namespaces on ${SHARDS} shards`, () => {
  const shards: string[] = [];
  let homes: Record<string, string>;

  async function addShard() {
    const name = `shard-${shards.length}`;
    shards.push(name);
    const metadata = { namespace: SHARD_NAMESPACE, name, labels: { [RING_LABEL]: RING } };
    await cluster.client.create(leases, { metadata, spec: heldSpec(undefined, name, 3600, new Date()) });
  }

  const atRest = () =>
    eventually(async () => {
      expect(await scrape(await leader(cluster))).toMatch(new RegExp(`shard_load.*"${shards.at(-1)}"\\} [1-9]`));
      expect((await conditionsOf(cluster)).Converged.status).toBe('True');
      return placements(cluster, NAMES, RING, []);
    }, TIMEOUT_MS);

  const loads = () =>
    loadsOf(
      NAMES.map((name, i) => ({ name, shard: homes[name], weight: WEIGHTS[i] })),
      shards,
    );

  test(
    'end within 1.05 of the optimum',
    async () => {
      await deploy(cluster, { controller: { replicas: 0 }, sharder: { replicas: 1 } });
      await pMap(
        NAMES.entries(),
        async ([i, name]) => {
          await cluster.client.create(namespaces, {
            metadata: { name, annotations: { [weightAnnotation(RING)]: `${WEIGHTS[i]}` } },
          });
        },
        { concurrency: 16 },
      );
      await Promise.all(Array.from({ length: SHARDS }, addShard));
      homes = await atRest();
      expect(loads().imbalance).toBeLessThanOrEqual(1.05);
    },
    2 * TIMEOUT_MS,
  );

  test(
    'give an added shard 0.9 of its share, for at most 1.1/(n+1) of the weight',
    async () => {
      const before = homes;
      await addShard();
      homes = await atRest();
      const moved = NAMES.reduce((sum, name, i) => sum + (homes[name] === before[name] ? 0 : WEIGHTS[i]), 0);
      expect(loads().shards.get(shards.at(-1)!)!.load / fairShare(WEIGHTS, shards.length).share).toBeGreaterThanOrEqual(
        0.9,
      );
      expect(moved / TOTAL).toBeLessThanOrEqual(1.1 / shards.length);
      expect(loads().imbalance).toBeLessThanOrEqual(1.05);
    },
    2 * TIMEOUT_MS,
  );

  test(
    'stay where they are under a new leader',
    async () => {
      const history = await recordHistory(cluster, []);
      const old = await leader(cluster);
      await cluster.kubectl(['delete', 'pod', `--namespace=${old.namespace}`, old.name]);
      const successor = await leader(cluster);
      // It reports the largest namespace once it has counted the weights and made a plan.
      await eventually(() => expect(successor.log).toContain('NamespaceOversized'));
      expect(await atRest()).toEqual(homes);
      expect(history.filter(({ kind, previous }) => kind === 'Namespace' && previous)).toEqual([]);
    },
    2 * TIMEOUT_MS,
  );
});
