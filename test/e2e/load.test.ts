/**
 * `weightBy: Load` in both kinds of ring, side by side, as smoothing takes minutes. Each has 30 equal namespaces on 3
 * shards, of which three on one shard do 80% of the work. Work is measured outside the reports that the sharder reads.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { Chart } from 'cdk8s';
import { LOAD_ANNOTATION } from '../../src/api/labels';
import { claimName } from '../../src/api/shares/leases';
import { WeightBy } from '../../src/index';
import { type ObjectRef, leases } from '../../src/kube/resource';
import { machineNow } from '../support/clock';
import { clusterOptionsFor, controllerManager } from '../support/controller-manager';
import { eventually } from '../support/eventually';
import { rolledOut } from '../support/install';
import * as paas from '../support/paas';
import { allReconciles } from '../support/records';
import { deployments } from '../support/resources';
import { samplesOf, total } from '../support/samples';
import { atRest, auditOf } from '../support/sidecar-stack';
import { SHARD_NAMESPACE, deploy, leader } from '../support/stack';
import { Tenants } from '../support/tenants';
import { scrape } from './support/scrape';
import { cluster, onClusterWithSidecars } from './support/suite';

const TEAMS = paas.numbered('team', 30);
const BURST_MS = 30_000;
/** A busy namespace does this many times the work of another: 3 × 36 against 27. */
const BUSY = 36;

interface Ring {
  readonly name: string;
  leaseOf(shard: string): ObjectRef;
  placements(): Promise<Record<string, string>>;
  /** Has the namespace do this many times the work of a quiet one. */
  setWork(namespace: string, times: number): Promise<unknown>;
  /** The namespace of each piece of work that began within the last so many milliseconds, and its size. */
  workOfLast(ms: number): [string, number][];
}

const labelRing: Ring = {
  name: paas.RING,
  leaseOf: (name) => ({ namespace: SHARD_NAMESPACE, name }),
  placements: () => paas.converged(cluster, TEAMS),
  // A reconcile takes 100 ms, and the next one is due so long after its end.
  setWork: (namespace, times) =>
    paas.annotateApp(cluster, { namespace, name: 'web' }, { 'test/requeue-ms': `${Math.max(1, 7200 / times - 100)}` }),
  workOfLast: (ms) =>
    allReconciles(cluster)
      .filter(({ at, endedAt }) => at > machineNow() - ms && endedAt < Infinity)
      .map(({ namespace, at, endedAt }) => [namespace, endedAt - at]),
};

const timers = new Map<string, NodeJS.Timeout>();
const sidecarRing: Ring = {
  name: controllerManager.ring,
  leaseOf: (shard) => ({ namespace: controllerManager.namespace, name: claimName(shard) }),
  placements: () => atRest(cluster, controllerManager, TEAMS, 3),
  async setWork(namespace, times) {
    const touch = () =>
      cluster.client.patch(
        deployments,
        { namespace, name: 'web' },
        { metadata: { annotations: { at: `${Date.now()}` } } },
      );
    clearInterval(timers.get(namespace));
    timers.set(
      namespace,
      setInterval(() => void touch().catch(() => undefined), 24_000 / times),
    );
  },
  workOfLast: (ms) =>
    auditOf(cluster, controllerManager)
      .work.filter(({ receivedAt }) => receivedAt > Date.now() - ms)
      .map(({ namespace }) => [namespace!, 1]),
};

const RINGS = [labelRing, sidecarRing];
const inBoth = <T>(work: (ring: Ring) => Promise<T>) => Promise.all(RINGS.map(work));

async function metric(name: string, ring: string): Promise<number> {
  const samples = samplesOf(await scrape(await leader(cluster)), `controller_sharding_${name}`);
  return total(samples.filter(({ labels }) => labels.controllerring === ring));
}

onClusterWithSidecars(
  'balancing by load',
  () => {
    const busy = new Map<Ring, string[]>();
    const settled = new Map<Ring, Record<string, string>>();
    let [settledAt, tenants] = [0, undefined as Tenants | undefined];

    beforeAll(async () => {
      tenants = await Tenants.start(cluster);
      await deploy(cluster, {
        sharder: { replicas: 1 },
        ring: { weightBy: WeightBy.LOAD, namespaceSelector: { matchLabels: { tenant: 'true' } } },
        env: { FIXED_WORK_MS: 100 },
        extend(chart, { sharder }) {
          const own = new Chart(chart.node.root, 'controller', { namespace: controllerManager.namespace });
          own.addDependency(chart);
          controllerManager.define(own, { sharder, replicas: 3, ring: { weightBy: WeightBy.LOAD } });
        },
      });
      await rolledOut(cluster, controllerManager.namespace, `deployment/${controllerManager.deployment}`);
      await Promise.all(TEAMS.map((name) => tenants!.createNamespace(name).then(() => tenants!.scale(name, 'web', 1))));
      await paas.createApps(cluster, TEAMS);
      await inBoth(async (ring) => {
        const homes = await ring.placements();
        busy.set(ring, TEAMS.filter((name) => homes[name] === homes['team-0']).slice(0, 3));
        for (const name of TEAMS) await ring.setWork(name, busy.get(ring)!.includes(name) ? BUSY : 1);
      });
    });

    afterAll(() => timers.forEach(clearInterval));

    test('the three busy namespaces end on a shard each', async () => {
      await inBoth((ring) =>
        eventually(async () => {
          const homes = await ring.placements();
          expect(new Set(busy.get(ring)!.map((name) => homes[name])).size).toBe(3);
          settled.set(ring, homes);
        }, 330_000),
      );
      settledAt = machineNow();
    }, 360_000);

    test('the busiest shard then does at most 1.15 times the optimum of the work', async () => {
      // This is the length of the measurement, and no wait for the sharder.
      await sleep(25_000);
      for (const ring of RINGS) {
        const byShard: Record<string, number> = {};
        for (const [namespace, size] of ring.workOfLast(machineNow() - settledAt)) {
          const shard = settled.get(ring)![namespace];
          if (shard) byShard[shard] = (byShard[shard] ?? 0) + size;
        }
        const loads = Object.values(byShard);
        const mean = loads.reduce((sum, load) => sum + load) / 3;
        expect([ring.name, Math.max(...loads) / mean <= 1.15, loads]).toEqual([ring.name, true, loads]);
      }
    });

    test('each shard exports its work for an autoscaler', async () => {
      for (const pod of cluster.pods(SHARD_NAMESPACE)) {
        await eventually(async () => {
          const [{ value }] = samplesOf(await scrape(pod), 'controller_sharding_work_rate');
          // One busy namespace keeps a worker busy for half of the time or more, and the quiet ones add less.
          expect([value > 0.4, value < 2]).toEqual([true, true]);
        });
      }
    });

    test('a burst of 30 s weighs nothing, and the ring stays still', async () => {
      await inBoth(async (ring) => {
        const quiet = TEAMS.find((name) => !busy.get(ring)!.includes(name))!;
        const before = await metric('shard_load', ring.name);
        await ring.setWork(quiet, 3 * BUSY);
        await sleep(BURST_MS);
        await ring.setWork(quiet, 1);
        const endedAt = new Date().toISOString();
        // Until its shard has reported the whole of the burst.
        await eventually(async () => {
          const lease = await cluster.client.get(leases, ring.leaseOf(settled.get(ring)![quiet]));
          expect(JSON.parse(lease.metadata.annotations![LOAD_ANNOTATION]).until > endedAt).toBe(true);
        });
        expect(await metric('shard_load', ring.name)).toBeLessThan(1.2 * before);
        expect(await ring.placements()).toEqual(settled.get(ring));
      });
      // One round: the donor, and the two shards that each get a busy namespace.
      expect(auditOf(cluster, controllerManager).evictions).toHaveLength(3);
    });
  },
  clusterOptionsFor(TEAMS),
);
