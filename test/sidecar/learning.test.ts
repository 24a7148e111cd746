/** How the sidecars of a ring learn which Leases are elections, on virtual time. */
import type { SidecarSpec } from '../../src/api/ring/sidecar';
import { heldSpec } from '../../src/kube/lease';
import { VirtualClock } from '../support/virtual-clock';
import { LeaseClient } from './lease-client';
import { Ring, type RingPod, refusalOf } from './ring';

const DECLARED = { electsLeader: true };
const WRITE = { verb: 'create', group: '', resource: 'pods', namespace: 'shop' } as const;
const leaseOf = (name: string, namespace = 'kube-system') => ({ namespace, name });

let clock: VirtualClock;
let ring: Ring;
beforeEach(() => {
  clock = new VirtualClock();
  ring = new Ring(clock);
});

async function start(sidecar: SidecarSpec, names = ['pod-a', 'pod-b']): Promise<RingPod[]> {
  const pods = [];
  for (const name of names) {
    pods.push(ring.startSidecar({ name, config: { sidecar } }));
    await clock.advance(3000);
  }
  return pods;
}

const clientOf = (pod: RingPod, name: string, seconds?: number) =>
  new LeaseClient(clock, ring, pod, leaseOf(name), seconds);
const holderOf = (name: string) => ring.store.get('leases', leaseOf(name))?.spec.holderIdentity;
const leading = (clients: LeaseClient[]) => clients.map(({ leads }) => leads);

/** Another program holds the Lease, and renews it every 2 s for so long. */
async function holdFor(ms: number, name: string, meanwhile = () => {}): Promise<void> {
  if (!ring.store.get('leases', leaseOf(name))) ring.store.create('leases', { metadata: leaseOf(name), spec: {} });
  for (let passed = 0; passed < ms; passed += 2000) {
    ring.store.patch('leases', leaseOf(name), { spec: heldSpec(undefined, 'another', 15, clock.date()) });
    await clock.advance(2000);
    meanwhile();
  }
}

test.each<[string, SidecarSpec, number]>([
  ['names the first', { leaderElectionLease: leaseOf('taskrun') }, 6000],
  ['names a wrong one', { leaderElectionLease: leaseOf('wrong') }, 6000],
  ['only says that there is an election', DECLARED, 6000],
  ['says nothing', {}, 20_000],
])('every shard wins each of three elections if the ring %s', async (_, spec, withinMs) => {
  const names = ['taskrun', 'pipelinerun', 'resolution'];
  const pods = await start(spec);
  const clients = pods.flatMap((pod) => names.map((name) => clientOf(pod, name).stand()));
  await clock.advance(withinMs);
  expect(leading(clients)).toEqual(Array(6).fill(true));
  expect([...names, 'wrong'].map(holderOf)).toEqual([...Array(3).fill('shards/ring'), undefined]);
  expect(refusalOf(pods[0].sidecar, WRITE)).toBeUndefined();
});

test("a Lease is no heartbeat for having a pod's short name inside a word", async () => {
  const clients = (await start(DECLARED, ['a', 'e'])).map((pod) => clientOf(pod, 'leader').stand());
  await clock.advance(6000);
  expect(leading(clients)).toEqual([true, true]);
});

test('the first holder leads without a gap while the ring takes its Lease over', async () => {
  const [first] = (await start(DECLARED)).map((pod) => clientOf(pod, 'leader').stand());
  for (let step = 0; step < 40; step++) {
    await clock.advance(500);
    expect(first.leads).toBe(true);
  }
  expect(holderOf('leader')).toBe('shards/ring');
});

test('no shard leads by a Lease that an unsharded replica holds, and each says so', async () => {
  await holdFor(2000, 'leader');
  const pods = await start(DECLARED);
  const clients = pods.map((pod) => clientOf(pod, 'leader').stand());
  await holdFor(60_000, 'leader', () => expect(leading(clients)).toEqual([false, false]));
  expect(ring.report()).toMatchObject({
    controller: 'StandingBy',
    waitingForLeader: { lease: 'kube-system/leader', holder: 'another' },
  });
  expect(pods.map(({ sidecar }) => sidecar.isReady)).toEqual([true, true]);
  await clock.advance(24_000);
  expect(leading(clients)).toEqual([true, true]);
});

test('a restarted sidecar knows what it had learned before the controller asks again', async () => {
  const pods = await start(DECLARED);
  const clients = pods.map((pod) => clientOf(pod, 'leader').stand());
  await clock.advance(6000);
  for (const client of clients) client.isStopped = true;
  pods[0].kill();
  await holdFor(2000, 'leader');
  const [{ sidecar }] = await start(DECLARED, ['pod-a']);
  expect(refusalOf(sidecar, WRITE)).toBe('NotLeading');
});

test("a restarted sidecar does not take a lock for the election of a ring's only shard", async () => {
  const [first] = await start(DECLARED, ['pod-a']);
  await clientOf(first, 'leader').take();
  first.kill();
  const [pod] = await start(DECLARED, ['pod-a']);
  await clientOf(pod, 'lock').take();
  clientOf(pod, 'leader').stand();
  pod.sidecar.health.onRead();
  await clock.advance(60_000);
  expect(ring.report().controller).toBe('AtWork');
});

test('a controller that waits for an unsharded replica is not at work, also if the ring declares no election', async () => {
  await holdFor(2000, 'leader');
  const [pod] = await start({}, ['pod-a']);
  pod.sidecar.health.onRead();
  clientOf(pod, 'leader').stand();
  await holdFor(10_000, 'leader');
  expect(ring.report()).toMatchObject({ controller: 'StandingBy', waitingForLeader: { holder: 'another' } });
});

test('an election after a lock for the start is one', async () => {
  const pods = await start(DECLARED);
  for (const pod of pods) {
    const lock = clientOf(pod, 'migration');
    await lock.read();
    await lock.take();
    await lock.release();
  }
  await clock.advance(30_000);
  const clients = pods.map((pod) => clientOf(pod, 'leader').stand());
  await clock.advance(6000);
  expect(leading(clients)).toEqual([true, true]);
});

test('a renewal that does not name its holder keeps the lead while the ring takes the Lease over', async () => {
  const [first, second] = await start(DECLARED);
  await clientOf(first, 'leader').take();
  clientOf(second, 'leader').stand();
  await clock.advance(2000);
  const renew = ({ sidecar }: RingPod) =>
    sidecar.elections.write(leaseOf('leader'), { verb: 'patch', spec: { renewTime: 'now' } });
  expect(await renew(first)).toMatchObject({ spec: { holderIdentity: 'pod-a' } });
  first.kill();
  expect(await renew((await start(DECLARED, ['pod-a']))[0])).toBe('Conflict');
});

test('a controller that restarts before its Lease is learned may take long to ask again', async () => {
  const [pod] = await start(DECLARED, ['pod-a']);
  const client = clientOf(pod, 'leader').stand();
  pod.sidecar.health.onConnections(1);
  await clock.advance(5000);
  client.isStopped = true;
  const lastState = { terminated: { finishedAt: clock.date().toISOString() } };
  ring.store.patch('pods', pod.ref, {
    status: { containerStatuses: [{ name: 'manager', restartCount: 1, lastState }] },
  });
  await clock.advance(60_000);
  expect(pod.sidecar.holdsShard).toBe(true);
});

test('a lock that is held from the start for as long as an election is reported once it is given back', async () => {
  const [first] = (await start({})).map((pod) => clientOf(pod, 'migration').stand());
  await clock.advance(30_000);
  first.isStopped = true;
  await first.release();
  await clock.advance(35_000);
  expect(ring.report().elections?.lock).toBe('kube-system/migration');
});

test('the same lock has one holder if the ring lists it', async () => {
  const clients = (await start({ passedLeases: ['migration'] })).map((pod) => clientOf(pod, 'migration').stand());
  await clock.advance(120_000);
  expect([leading(clients), holderOf('migration')]).toEqual([[true, false], 'pod-a']);
});

test('one look at a lock is no wait, however long the lock is held', async () => {
  const [first, second] = (await start({})).map((pod) => clientOf(pod, 'lock'));
  first.stand();
  await clock.advance(100);
  await second.read();
  await clock.advance(120_000);
  expect(holderOf('lock')).toBe('pod-a');
});

test('a new pod does not take a deleted Lease away from the ring', async () => {
  const pods = await start(DECLARED);
  const clients = pods.map((pod) => clientOf(pod, 'leader').stand());
  await clock.advance(6000);
  clients[1].isStopped = true;
  pods[1].terminate();
  await clock.advance(3000);
  const [next] = await start(DECLARED, ['pod-c']);
  ring.store.delete('leases', leaseOf('leader'));
  expect([await clientOf(next, 'leader').take(), holderOf('leader')]).toEqual(['Granted', 'shards/ring']);
});

describe("another program's Lease", () => {
  test('is not taken although the ring names it, and stops nothing once the controller leads', async () => {
    await holdFor(2000, 'scheduler');
    const [pod] = await start({ leaderElectionLease: leaseOf('scheduler') }, ['pod-a']);
    expect(refusalOf(pod.sidecar, WRITE)).toBe('NotLeading');
    clientOf(pod, 'leader').stand();
    await holdFor(4000, 'scheduler');
    expect(refusalOf(pod.sidecar, WRITE)).toBeUndefined();
    await clock.advance(120_000);
    expect(holderOf('scheduler')).toBe('another');
  });

  test('is not taken although every controller keeps reading it', async () => {
    await holdFor(2000, 'scheduler');
    const clients = (await start(DECLARED)).map((pod) => clientOf(pod, 'scheduler'));
    for (let step = 0; step < 60; step++) {
      for (const client of clients) expect(await client.read()).toMatchObject({ spec: { holderIdentity: 'another' } });
      await clock.advance(2000);
    }
  });
});

describe.each<[string, SidecarSpec]>([
  ['elects', DECLARED],
  ['does not elect', {}],
])('beside a controller that %s', (_, spec) => {
  async function startLeading() {
    const pods = await start(spec);
    if (spec.electsLeader) for (const pod of pods) clientOf(pod, 'leader').stand();
    await clock.advance(100);
    return pods;
  }

  test('a lock from the first reconcile on has one holder at a time', async () => {
    const pods = await startLeading();
    for (let turn = 0; turn < 6; turn++) {
      const [first, second] = [pods[turn % 2], pods[1 - (turn % 2)]].map((pod) => clientOf(pod, 'lock'));
      first.stand();
      await clock.advance(100);
      second.stand();
      // Once it has been given back, it is known for a lock however long it is held.
      for (let seconds = 0; seconds < (turn < 2 ? 12 : 60); seconds++) {
        await clock.advance(1000);
        expect([first.leads, second.leads, holderOf('lock')]).toEqual([true, false, pods[turn % 2].ref.name]);
      }
      first.isStopped = second.isStopped = true;
      await first.release();
    }
  });

  test('a lock that is first taken later is never an election', async () => {
    const pods = await startLeading();
    await clock.advance(6000);
    for (const [index, { sidecar }] of pods.entries())
      refusalOf(sidecar, { ...WRITE, namespace: ['shop', 'other'][index] });
    await clock.advance(6000);
    const clients = pods.map((pod) => clientOf(pod, 'lock').stand());
    await clock.advance(300_000);
    expect([leading(clients), holderOf('lock')]).toEqual([[true, false], 'pod-a']);
  });

  test('heartbeats are stored as they are written', async () => {
    const pods = await start(spec);
    for (let beat = 0; beat < 60; beat++) {
      for (const pod of pods) {
        for (const name of ['alive', `alive-${pod.ref.name}`]) {
          const client = clientOf(pod, name);
          await client.read();
          expect([await client.take(), holderOf(name)]).toEqual(['Granted', pod.ref.name]);
        }
        await clock.advance(700);
      }
    }
  });
});

test('a pod that does not hold its shard takes no Lease but its own heartbeat', async () => {
  const [, , { sidecar, ...pod }] = await start(DECLARED, ['pod-a', 'pod-b', 'pod-c']);
  const take = (name: string) => clientOf({ sidecar, ...pod }, name).take();
  expect([await take('leader'), await take('alive-pod-c'), holderOf('leader')]).toEqual([
    'Conflict',
    'Granted',
    undefined,
  ]);
});
