/** A sidecar's Leases and its end, on virtual time. */
import type { SidecarSpec } from '../../src/api/ring/sidecar';
import { heldSpec, releasedSpec } from '../../src/kube/lease';
import { whenAborted } from '../../src/runtime/signals';
import type { Sidecar } from '../../src/sidecar/sidecar';
import { VirtualClock } from '../support/virtual-clock';
import { OTHER, OWN, type PodOptions, Ring, claimOf, refusalOf } from './ring';

const CLAIM = claimOf(OWN);
const LEADER = { namespace: 'kube-system', name: 'leader' };
const ELECTING = { leaderElectionLease: LEADER };
const WRITE = { verb: 'create', group: '', resource: 'pods', namespace: 'shop' } as const;

let clock: VirtualClock;
let ring: Ring;
beforeEach(() => {
  clock = new VirtualClock();
  ring = new Ring(clock);
});

const holder = () => ring.claim().spec.holderIdentity;
const setHolder = (ref: typeof CLAIM, holder: string) =>
  ring.store.patch('leases', ref, { spec: heldSpec(ring.store.get('leases', ref).spec, holder, 30, clock.date()) });

/** With a controller that has connected. */
async function start({ spec = ELECTING, config, ...options }: PodOptions & { spec?: SidecarSpec } = {}) {
  const pod = ring.startSidecar({ ...options, config: { sidecar: spec, ...config } });
  pod.sidecar.health.onConnections(1);
  await clock.advance(3000);
  return pod;
}

const lead = (sidecar: Sidecar, leaseDurationSeconds = 15) =>
  sidecar.elections.write(LEADER, { verb: 'update', spec: { holderIdentity: 'controller', leaseDurationSeconds } });

describe('a new pod', () => {
  test('takes the vacant shard with the largest share, and waits if there is none', async () => {
    const pods = [await start({ name: 'a' }), await start({ name: 'b' }), await start({ name: 'c' })];
    expect(pods.map(({ view }) => view?.shard)).toEqual([OWN, OTHER, undefined]);
    expect(pods.map(({ sidecar }) => refusalOf(sidecar, WRITE))).toEqual([undefined, 'NamespaceNotOwned', 'NoLease']);
    expect(ring.report()).toMatchObject({ pod: 'a', podUid: holder(), view: { revision: 1 } });
  });

  test('of a StatefulSet takes the shard of its name', async () => {
    const workload = { kind: 'StatefulSet', name: 'ring', selector: 'app=ring' } as const;
    expect((await start({ name: OTHER, config: { workload } })).view?.shard).toBe(OTHER);
  });

  test.each([
    ['elects', ELECTING, OWN],
    ['does not elect', {}, undefined],
  ])('whose controller %s gets the shard as soon as the ending pod releases it', async (_, spec, early) => {
    const old = await start({ name: 'old', spec });
    ring.store.patch('pods', old.ref, { metadata: { deletionTimestamp: clock.date().toISOString() } });
    const next = await start({ name: 'next', spec });
    await clock.advance(60_000);
    expect([holder(), next.view?.shard, refusalOf(next.sidecar, WRITE)]).toEqual([old.uid, early, 'NoLease']);
    old.sidecar.health.onConnections(0);
    old.terminate();
    await clock.advance(10);
    expect([holder(), next.view?.shard, refusalOf(next.sidecar, WRITE)]).toEqual([next.uid, OWN, undefined]);
  });

  test('waits two durations for a pod that is cut off, whose end then leaves the Lease alone', async () => {
    const old = await start({ name: 'old' });
    old.api.isDown = true;
    ring.store.delete('pods', old.ref);
    const next = await start({ name: 'next' });
    await clock.advance(26_000);
    expect([old, next].map(({ sidecar }) => sidecar.holdsShard)).toEqual([false, false]);
    await clock.advance(3000);
    old.api.isDown = false;
    await clock.advance(3000);
    expect([old.sidecar.retiredSignal.aborted, next.sidecar.holdsShard]).toEqual([true, true]);
    old.terminate();
    await clock.advance(10);
    expect([old.hasEnded, holder(), ring.report().pod]).toEqual([true, next.uid, 'next']);
  });

  test('whose controller has started never claims a share that has changed since', async () => {
    const old = await start({ name: 'old' });
    ring.store.delete('pods', old.ref);
    const next = await start({ name: 'next' });
    ring.swapShares();
    old.sidecar.health.onConnections(0);
    old.terminate();
    await clock.advance(10_000);
    expect([holder(), refusalOf(next.sidecar, WRITE)]).toEqual(['', 'NoLease']);
  });
});

describe('a follower', () => {
  async function startBoth() {
    ring = new Ring(clock, {}, [OWN]);
    const config = { workload: { kind: 'Deployment', name: 'ring', selector: 'app=ring', follows: true } } as const;
    const old = await start({ name: 'old', config });
    await lead(old.sidecar, 600);
    old.sidecar.health.onRead();
    return [old, await start({ name: 'next', template: 'v2', config })];
  }

  test('turns ready only after its predecessor has turned unready', async () => {
    const [old, next] = await startBoth();
    const readiness = () => [old, next].map(({ sidecar }) => sidecar.isReady);
    expect([next.view?.shard, readiness()]).toEqual([OWN, [true, false]]);

    expect(await next.sidecar.elections.read(LEADER)).toMatchObject({ spec: { holderIdentity: 'shards/ring' } });
    await clock.advance(5000);
    expect(readiness()).toEqual([false, false]);
    ring.store.patch('pods', old.ref, { status: { conditions: [] } });
    await clock.advance(2000);
    expect(readiness()).toEqual([false, true]);
    expect([old, next].map(({ sidecar }) => refusalOf(sidecar, WRITE))).toEqual([undefined, 'NoLease']);
  });

  test("that is about to take over has its read answered at the claim, and always within its client's timeout", async () => {
    const [old, { sidecar }] = await startBoth();
    async function read(timeoutMs?: number) {
      const startedAt = clock.now();
      const answer = sidecar.elections
        .read(LEADER, timeoutMs)
        .then((lease: any) => [clock.now() - startedAt, lease.spec.holderIdentity]);
      await clock.advance(5000);
      return answer;
    }
    expect(await read()).toEqual([0, 'shards/ring']);
    expect(await read()).toEqual([4000, 'shards/ring']);
    expect(await read(1000)).toEqual([800, 'shards/ring']);
    old.sidecar.health.onConnections(0);
    void clock.sleep(1000).then(() => old.terminate());
    expect(await read()).toEqual([expect.closeTo(1000, -2), '']);
    expect(await read()).toEqual([0, '']);
  });
});

describe('after an outage', () => {
  async function outage(meanwhile: () => void) {
    const { api, sidecar } = await start();
    await lead(sidecar);
    sidecar.health.onConnections(0);
    expect(refusalOf(sidecar, WRITE)).toBeUndefined();
    api.isDown = true;
    await clock.advance(10_000);
    expect([refusalOf(sidecar, WRITE), await lead(sidecar)]).toEqual(['NoLease', 'NoLease']);
    await clock.advance(300_000);
    meanwhile();
    api.isDown = false;
    for (let step = 0; step < 100; step++) {
      await clock.advance(50);
      if (!refusalOf(sidecar, WRITE)) return 'serving';
    }
    return sidecar.retiredSignal.aborted ? 'retired' : 'waiting';
  }
  const release = () => ring.store.patch('leases', CLAIM, { spec: releasedSpec(ring.claim().spec, clock.date()) });
  const take = () => setHolder(CLAIM, 'another-pod');
  const remove = () => ring.store.delete('leases', CLAIM);

  test.each([
    ['nothing happened', [], 'serving'],
    ['the Lease was deleted', [remove], 'retired'],
    ['another pod holds the Lease', [take], 'retired'],
    ['another pod took the Lease and released it', [take, release], 'retired'],
  ] as [string, (() => void)[], string][])('in which %s', async (_, steps, outcome) => {
    expect(await outage(() => steps.forEach((step) => step()))).toBe(outcome);
  });
});

test('a sidecar that is frozen past its Lease refuses writes before any timer has run', async () => {
  const { sidecar } = await start();
  clock.skip(10_000);
  expect(refusalOf(sidecar, WRITE)).toBe('NoLease');
});

test('a write on its way is cancelled when the Lease lapses', async () => {
  const { api, sidecar } = await start();
  const write = sidecar.writes.forward((cancelled) => whenAborted(cancelled).then(() => clock.now()));
  api.isDown = true;
  await clock.advance(30_000);
  expect(await write).toBeLessThanOrEqual(13_000);
});

describe('a restarted sidecar', () => {
  test('goes on with the view and the shard of its pod, whatever the map says now', async () => {
    (await start()).kill();
    ring.swapShares();
    const { sidecar, view, uid } = await start();
    expect([view?.shard, holder(), ring.report().view?.revision]).toEqual([OWN, uid, 1]);
    expect([refusalOf(sidecar, WRITE), view?.owns('other')]).toEqual([undefined, false]);
    expect(await lead(sidecar)).toMatchObject({ spec: { holderIdentity: 'controller' } });
  });

  test('serves the controller only once it holds both Leases again', async () => {
    (await start()).kill();
    const pod = ring.startSidecar({ config: { sidecar: ELECTING } });
    await clock.advance(0);
    expect([pod.view?.shard, refusalOf(pod.sidecar, WRITE)]).toEqual([OWN, undefined]);
  });

  test('serves nothing if another pod has taken its shard', async () => {
    (await start()).kill();
    setHolder(CLAIM, 'another-pod');
    const { sidecar, view } = await start();
    expect([view, sidecar.retiredSignal.aborted, holder()]).toEqual([undefined, true, 'another-pod']);
  });
});

describe('at shutdown', () => {
  test('the Lease is released only when forwarded writes have ended', async () => {
    const pod = await start();
    void pod.sidecar.writes.forward(() => clock.sleep(5000));
    pod.sidecar.health.onConnections(0);
    pod.terminate();
    await clock.advance(4000);
    expect([refusalOf(pod.sidecar, WRITE), holder()]).toEqual(['NoLease', pod.uid]);
    await clock.advance(1100);
    expect([pod.hasEnded, holder()]).toEqual([true, '']);
  });

  test.each(['a write hangs', 'the controller is still connected'])('it is left to expire if %s', async (what) => {
    const pod = await start();
    if (what === 'a write hangs') {
      void pod.sidecar.writes.forward(whenAborted);
      pod.sidecar.health.onConnections(0);
    }
    pod.terminate();
    await clock.advance(11_000);
    expect([pod.hasEnded, holder()]).toEqual([true, pod.uid]);
  });
});

describe("the controller's own election", () => {
  test('a leader that stops renewing loses its shard once its Lease has run out', async () => {
    const { sidecar, uid } = await start();
    await lead(sidecar, 20);
    await clock.advance(19_000);
    expect(holder()).toBe(uid);
    await clock.advance(2000);
    expect([holder(), ring.report().controller]).toEqual(['', 'Unresponsive']);
  });

  test('a leader keeps its Lease while it has no connection, and until its container has ended', async () => {
    const { sidecar, ref } = await start();
    const holder = async () => ((await sidecar.elections.read(LEADER)) as any).spec.holderIdentity;
    const endAt = (date: Date) => {
      const container = { name: 'manager', lastState: { terminated: { finishedAt: date.toISOString() } } };
      ring.store.patch('pods', ref, { status: { containerStatuses: [container] } });
    };
    const earlier = clock.date();
    await clock.advance(2000);
    await lead(sidecar);
    sidecar.health.onConnections(0);
    endAt(earlier);
    await clock.advance(5000);
    expect(await holder()).toBe('controller');
    endAt(clock.date());
    expect(await holder()).toBe('');
  });

  test('a leader without a connection that stops renewing is not at work', async () => {
    const { sidecar } = await start();
    await lead(sidecar);
    sidecar.health.onRead();
    sidecar.health.onConnections(0);
    await clock.advance(14_000);
    expect(ring.report().controller).toBe('AtWork');
    await clock.advance(4000);
    expect(ring.report().controller).toBe('StandingBy');
  });

  test.each([
    ['hangs', true],
    ['goes on to lead', false],
  ])('a candidate that was told to wait and then %s', async (_, isRetired) => {
    const { api, sidecar } = await start();
    api.isDown = true;
    await clock.advance(120_000);
    expect(await sidecar.elections.read(LEADER)).toMatchObject({ spec: { holderIdentity: 'shards/ring' } });
    api.isDown = false;
    await clock.advance(85_000);
    expect(sidecar.holdsShard).toBe(true);
    if (!isRetired) await lead(sidecar, 60);
    await clock.advance(15_000);
    expect(sidecar.retiredSignal.aborted).toBe(isRetired);
  });

  test("after an outage the shard's Lease is as long as before, and a crash loop has time to end", async () => {
    const { api, sidecar } = await start();
    await lead(sidecar, 60);
    api.isDown = true;
    sidecar.health.onConnections(0);
    await clock.advance(60_000);
    api.isDown = false;
    await clock.advance(300_000);
    expect([sidecar.holdsShard, ring.claim().spec.leaseDurationSeconds]).toEqual([true, 35]);
  });

  test('without a Lease in the ring, locks that come and go or are never renewed replace no pod', async () => {
    const { sidecar } = await start({ spec: {} });
    const write = (name: string, holderIdentity: string) =>
      sidecar.elections.write({ namespace: 'system', name }, { verb: 'update', spec: { holderIdentity } });
    for (let lock = 0; lock < 200; lock++) for (const holder of ['me', '']) await write(`lock-${lock}`, holder);
    await write('migration', 'me');
    await clock.advance(60_000);
    expect([sidecar.holdsShard, await write('migration', 'me')]).toEqual([true, 'Pass']);
  });

  test('shards wait until an unsharded leader has not renewed for its duration, even if its Lease is deleted', async () => {
    ring.store.create('leases', { metadata: LEADER, spec: {} });
    setHolder(LEADER, 'unsharded');
    const { sidecar } = await start();
    for (let renewals = 0; renewals < 10; renewals++) {
      await clock.advance(10_000);
      setHolder(LEADER, 'unsharded');
    }
    await clock.advance(2000);
    ring.store.delete('leases', LEADER);
    await clock.advance(27_000);
    expect([sidecar.holdsShard, await lead(sidecar), ring.report().waitingForLeader]).toEqual([
      true,
      'Conflict',
      { lease: 'kube-system/leader', holder: 'unsharded' },
    ]);
    await clock.advance(6000);
    expect(await lead(sidecar)).toMatchObject({ spec: { holderIdentity: 'controller' } });
  });

  test('shards stop when an unsharded replica takes the real Lease', async () => {
    const { sidecar } = await start();
    await lead(sidecar);
    setHolder(LEADER, 'unsharded');
    await clock.advance(2000);
    expect(refusalOf(sidecar, WRITE)).toBe('NotLeading');
  });

  test('the real Lease outlasts the slowest controller, and is not written once for each shard', async () => {
    const pods = [];
    const names = [...'abcdefgh'];
    ring = new Ring(clock, {}, names);
    for (const name of names) pods.push(await start({ name }));
    await lead(pods[3].sidecar, 600);
    const before = ring.store.history.length;
    for (let seconds = 0; seconds < 60; seconds++) {
      await clock.advance(1000);
      expect(pods.map(({ sidecar }) => refusalOf(sidecar, WRITE))).not.toContain('NotLeading');
    }
    const writes = ring.store.history.slice(before).filter(({ current }) => current.metadata.name === LEADER.name);
    expect(writes.length).toBeLessThan(62);
    expect(ring.store.get('leases', LEADER).spec).toMatchObject({
      holderIdentity: 'shards/ring',
      leaseDurationSeconds: 610,
    });
  });

  test('the real Lease is held without a gap while every request takes 1.5 s', async () => {
    const pods = [await start({ name: 'a' }), await start({ name: 'b' })];
    for (const { sidecar } of pods) await lead(sidecar, 600);
    for (const { api } of pods) Object.defineProperty(api, 'held', { get: () => clock.sleep(1500) });
    const refusals = new Set();
    for (let step = 0; step < 1200; step++) {
      await clock.advance(250);
      refusals.add(refusalOf(pods[0].sidecar, WRITE)).add(refusalOf(pods[1].sidecar, WRITE));
    }
    expect([...refusals]).toEqual([undefined, 'NamespaceNotOwned']);
  });
});

test.each([
  ['backs off', [10, 20, 40, 80, 160, 320, 640]],
  ['tries every five minutes', [300, 300, 300]],
])('the refusals of a controller that %s go on until its next try is overdue', async (_, pauses) => {
  const { sidecar } = await start();
  const goesOn = () => sidecar.writes.refused.NamespaceNotOwned.goesOn;
  const refuse = () => refusalOf(sidecar, { ...WRITE, namespace: 'other' });
  refuse();
  for (const [index, seconds] of pauses.entries()) {
    await clock.advance(seconds * 1000 - Math.min(1, index));
    expect(goesOn()).toBe(index > 0);
    refuse();
  }
  await clock.advance(1_200_000);
  expect(goesOn()).toBe(false);
});

test('a namespace counts as shown and not answered half a minute after a main object has changed there', async () => {
  const { sidecar } = await start({ spec: {} });
  sidecar.health.onRead();
  await clock.advance(3000);
  for (const namespace of ['shop', 'blog']) sidecar.onEvent(namespace, namespace, true);
  sidecar.onEvent('quiet', 'quiet', false);
  await clock.advance(25_000);
  expect(ring.report().work).toEqual({ shownIn: 0, answeredIn: 0, hasWritten: false });
  refusalOf(sidecar, WRITE);
  await clock.advance(10_000);
  expect(ring.report().work).toEqual({ shownIn: 2, answeredIn: 1, hasWritten: true });
});
