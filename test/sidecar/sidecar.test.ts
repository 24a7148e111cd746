/** A sidecar's Leases and its end, on virtual time. */
import { SHARDER_HOLDER, shardLabel } from '../../src/api/labels';
import { reportOf } from '../../src/api/reports/sidecar';
import { KubeClient } from '../../src/kube/client';
import { heldSpec, releasedSpec } from '../../src/kube/lease';
import { whenAborted } from '../../src/runtime/signals';
import { Sidecar } from '../../src/sidecar/sidecar';
import { Store } from '../simulation/cluster/store';
import { VirtualClock } from '../support/virtual-clock';
import { sidecarContext } from './context';
import { StoreApi } from './store-api';

const OWN = { namespace: 'system', name: 'a' };
const LEADER = { namespace: 'kube-system', name: 'leader' };
const WRITE = { verb: 'create', group: '', resource: 'pods', namespace: 'shop' } as const;

let clock: VirtualClock;
let store: Store;
beforeEach(() => {
  clock = new VirtualClock();
  store = new Store();
  store.create('namespaces', { metadata: { name: 'shop', labels: { [shardLabel('ring')]: 'a' } } });
});

const lease = () => store.get('leases', OWN);
const report = () => reportOf(lease().metadata.annotations)!;
const relabel = (shard: string | null) =>
  store.patch('namespaces', { name: 'shop' }, { metadata: { labels: { [shardLabel('ring')]: shard } } });
const setHolder = (ref: typeof OWN, holder: string) =>
  store.patch('leases', ref, { spec: heldSpec(store.get('leases', ref).spec, holder, 30, clock.date()) });

/** With a controller that has connected. */
async function start({
  shard = 'a',
  podUid = 'uid',
  hasRestarted = false,
  spec = { leaderElectionLease: LEADER } as object,
} = {}) {
  const api = new StoreApi(store);
  const context = sidecarContext(clock, new KubeClient(api), { sidecar: spec });
  const sidecar = new Sidecar(
    { ...context, settings: { ...context.settings, shard, podUid } },
    { isSet: hasRestarted, set() {} },
  );
  const stop = new AbortController();
  const pod = { api, sidecar, hasEnded: false, terminate: () => stop.abort() };
  void sidecar.run(stop.signal).then(() => (pod.hasEnded = true));
  sidecar.onConnections(1);
  sidecar.onRequest();
  await clock.advance(3000);
  return pod;
}

const lead = (sidecar: Sidecar, leaseDurationSeconds = 15) =>
  sidecar.writeElection(LEADER, { spec: { holderIdentity: 'controller', leaseDurationSeconds } });

describe('after an outage', () => {
  async function outage(meanwhile: () => void) {
    const { api, sidecar } = await start();
    expect(sidecar.refusalOf(WRITE)).toBeUndefined();
    api.isDown = true;
    await clock.advance(10_000);
    expect([sidecar.refusalOf(WRITE), await lead(sidecar)]).toEqual(['NoLease', 'NoLease']);
    await clock.advance(300_000);
    meanwhile();
    api.isDown = false;
    for (let step = 0; step < 100; step++) {
      await clock.advance(50);
      if (!sidecar.refusalOf(WRITE)) return 'serving';
    }
    return report().replace;
  }
  const release = () => store.patch('leases', OWN, { spec: releasedSpec(lease().spec, clock.date()) });
  const take = () => setHolder(OWN, SHARDER_HOLDER);
  const remove = () => store.delete('leases', OWN);

  test.each([
    ['nothing happened', [], 'serving'],
    ['the sharder released the Lease for want of another shard', [release], 'serving'],
    ['the Lease was deleted', [remove], 'serving'],
    ['the sharder holds the Lease', [take], 'LeaseTaken'],
    ['the sharder took the Lease and released it', [take, release], 'LeaseTaken'],
    ['the namespace was moved, and the Lease deleted', [take, () => relabel('b'), remove], 'NamespaceLost'],
  ] as [string, (() => void)[], string][])('in which %s', async (_, steps, outcome) => {
    expect(await outage(() => steps.forEach((step) => step()))).toBe(outcome);
  });
});

test('a sidecar that is frozen past its Lease refuses writes before any timer has run', async () => {
  const { sidecar } = await start();
  clock.skip(10_000);
  expect(sidecar.refusalOf(WRITE)).toBe('NoLease');
});

test('a write on its way is cancelled when the Lease lapses', async () => {
  const { api, sidecar } = await start();
  const write = sidecar.writes.forward((cancelled) => whenAborted(cancelled).then(() => clock.now()));
  api.isDown = true;
  await clock.advance(30_000);
  expect(await write).toBeLessThanOrEqual(13_000);
});

test('a write on its way is cancelled when its namespace names another shard', async () => {
  const { sidecar } = await start();
  const write = sidecar.writes.forward((cancelled) => whenAborted(cancelled).then(() => clock.now()));
  relabel('b');
  await clock.advance(20_000);
  expect(await write).toBeLessThan(3100);
});

test('of two pods with one name, the second waits for the first, whose end then leaves its Lease alone', async () => {
  const [first, second] = [await start({ podUid: 'old' }), await start({ podUid: 'new' })];
  const serving = () => [first, second].map(({ sidecar }) => sidecar.isServing);
  await clock.advance(60_000);
  expect(serving()).toEqual([true, false]);
  first.api.isDown = true;
  await clock.advance(20_000);
  first.api.isDown = false;
  await clock.advance(5000);
  expect(serving()).toEqual([false, true]);
  first.sidecar.onConnections(0);
  first.terminate();
  await clock.advance(10);
  expect([first.hasEnded, lease().spec.holderIdentity, report()]).toMatchObject([true, 'a', { podUid: 'new' }]);
});

test('a namespace that loses its label is fenced at once, and is given up only if the label stays away', async () => {
  const { sidecar } = await start();
  relabel(null);
  expect(sidecar.refusalOf(WRITE)).toBe('NamespaceNotOwned');
  await clock.advance(25_000);
  relabel('a');
  expect(sidecar.refusalOf(WRITE)).toBeUndefined();
  relabel(null);
  await clock.advance(25_000);
  expect(report().replace).toBeUndefined();
  await clock.advance(10_000);
  expect(report().replace).toBe('NamespaceLost');
});

test('a restarted sidecar asks to be replaced, and releases the Lease only when the pod ends', async () => {
  (await start()).api.isDown = true;
  const { renewTime } = lease().spec;
  const { sidecar, terminate } = await start({ hasRestarted: true });
  expect([sidecar.isServing, report().replace]).toEqual([false, 'SidecarRestarted']);
  expect(lease().spec).toMatchObject({ holderIdentity: 'a', renewTime });
  sidecar.onConnections(0);
  terminate();
  await clock.advance(10);
  expect(lease().spec.holderIdentity).toBe('');

  const again = await start({ hasRestarted: true });
  store.delete('leases', OWN);
  await clock.advance(3000);
  expect([again.sidecar.isServing, report().replace, lease().spec.holderIdentity]).toEqual([
    false,
    'SidecarRestarted',
    '',
  ]);
});

describe('at shutdown', () => {
  test('the Lease is released only when forwarded writes have ended', async () => {
    const pod = await start();
    void pod.sidecar.writes.forward(() => clock.sleep(5000));
    pod.sidecar.onConnections(0);
    pod.terminate();
    await clock.advance(4000);
    expect([pod.sidecar.refusalOf(WRITE), lease().spec.holderIdentity]).toEqual(['NoLease', 'a']);
    await clock.advance(1100);
    expect([pod.hasEnded, lease().spec.holderIdentity]).toEqual([true, '']);
  });

  test.each(['a write hangs', 'the controller is still connected'])('it is left to expire if %s', async (what) => {
    const pod = await start();
    if (what === 'a write hangs') {
      void pod.sidecar.writes.forward(whenAborted);
      pod.sidecar.onConnections(0);
    }
    pod.terminate();
    await clock.advance(11_000);
    expect([pod.hasEnded, lease().spec.holderIdentity]).toEqual([true, 'a']);
  });
});

describe("the controller's own election", () => {
  test('a leader that stops renewing loses its shard once its Lease has run out', async () => {
    const { sidecar } = await start();
    await lead(sidecar, 20);
    await clock.advance(19_000);
    expect(lease().spec.holderIdentity).toBe('a');
    await clock.advance(2000);
    expect([lease().spec.holderIdentity, report().replace]).toEqual(['', 'ControllerUnresponsive']);
  });

  test('a controller that restarts leads again at once, and one that stays away loses its shard', async () => {
    const { sidecar } = await start();
    await lead(sidecar);
    sidecar.onConnections(0);
    await clock.advance(60_000);
    sidecar.onConnections(1);
    expect(sidecar.readElection(LEADER)).toMatchObject({ spec: { holderIdentity: '' } });
    sidecar.onConnections(0);
    await clock.advance(89_000);
    expect(sidecar.isServing).toBe(true);
    await clock.advance(2000);
    expect(report().replace).toBe('ControllerUnresponsive');
  });

  test.each([
    ['hangs', 'ControllerUnresponsive'],
    ['goes on to lead', undefined],
  ])('a candidate that was told to wait and then %s', async (_, replace) => {
    const { api, sidecar } = await start();
    api.isDown = true;
    await clock.advance(120_000);
    expect(sidecar.readElection(LEADER)).toMatchObject({ spec: { holderIdentity: 'controllerring/ring' } });
    api.isDown = false;
    await clock.advance(85_000);
    expect(sidecar.isServing).toBe(true);
    if (!replace) await lead(sidecar, 60);
    await clock.advance(15_000);
    expect(report().replace).toBe(replace);
  });

  test("after an outage the shard's Lease is as long as before, and a crash loop has time to end", async () => {
    const { api, sidecar } = await start();
    await lead(sidecar, 60);
    api.isDown = true;
    sidecar.onConnections(0);
    await clock.advance(60_000);
    api.isDown = false;
    await clock.advance(300_000);
    expect([sidecar.isServing, lease().spec.leaseDurationSeconds]).toEqual([true, 35]);
  });

  test('a Lease that the ring does not name is reported, if the controller keeps asking for it and uses no other', async () => {
    const { sidecar } = await start();
    for (let tries = 0; tries < 3; tries++) sidecar.election.noteOther({ namespace: 'system', name: 'real' });
    await clock.advance(2000);
    expect(report().otherLease).toBe('system/real');
    sidecar.readElection(LEADER);
    await clock.advance(2000);
    expect(report().otherLease).toBeUndefined();
  });

  test('without a Lease in the ring, locks that come and go or are never renewed replace no pod', async () => {
    const { sidecar } = await start({ spec: {} });
    const write = (name: string, holderIdentity: string) =>
      sidecar.writeElection({ namespace: 'system', name }, { spec: { holderIdentity } });
    for (let lock = 0; lock < 200; lock++) for (const holder of ['me', '']) await write(`lock-${lock}`, holder);
    await write('migration', 'me');
    await clock.advance(60_000);
    expect([sidecar.isServing, sidecar.election.covers({ namespace: 'system', name: 'leader' })]).toEqual([true, true]);
  });

  test('shards wait until an unsharded leader has not renewed for its duration, even if its Lease is deleted', async () => {
    store.create('leases', { metadata: LEADER, spec: {} });
    setHolder(LEADER, 'unsharded');
    const { sidecar } = await start();
    for (let renewals = 0; renewals < 10; renewals++) {
      await clock.advance(10_000);
      setHolder(LEADER, 'unsharded');
    }
    await clock.advance(2000);
    store.delete('leases', LEADER);
    await clock.advance(27_000);
    expect([sidecar.isServing, await lead(sidecar), report().waitingForLeader]).toEqual([
      true,
      'NotLeading',
      'unsharded',
    ]);
    await clock.advance(6000);
    expect(await lead(sidecar)).toMatchObject({ spec: { holderIdentity: 'controller' } });
  });

  test('shards stop when an unsharded replica takes the real Lease', async () => {
    const { sidecar } = await start();
    setHolder(LEADER, 'unsharded');
    await clock.advance(2000);
    expect(sidecar.refusalOf(WRITE)).toBe('NotLeading');
  });

  test('the real Lease outlasts the slowest controller, and is not written once for each shard', async () => {
    const pods = [];
    for (const shard of 'abcdefgh') pods.push(await start({ shard }));
    await lead(pods[3].sidecar, 600);
    const before = store.history.length;
    for (let seconds = 0; seconds < 60; seconds++) {
      await clock.advance(1000);
      expect(pods.map(({ sidecar }) => sidecar.refusalOf(WRITE))).not.toContain('NotLeading');
    }
    const writes = store.history.slice(before).filter(({ current }) => current.metadata.name === LEADER.name);
    expect(writes.length).toBeLessThan(62);
    expect(store.get('leases', LEADER).spec).toMatchObject({
      holderIdentity: 'controllerring/ring',
      leaseDurationSeconds: 610,
    });
  });

  test("without a Lease in the ring, it is any in the pod's namespace, and no real one is held", async () => {
    const { sidecar } = await start({ spec: {} });
    const refs = [{ namespace: 'system', name: 'any' }, OWN, LEADER];
    expect(refs.map((ref) => sidecar.election.covers(ref))).toEqual([true, false, false]);
    expect([sidecar.refusalOf(WRITE), store.list('leases').length]).toEqual([undefined, 1]);
  });
});
