import type { ApiRequest } from '../../src/kube/api';
import { KubeClient } from '../../src/kube/client';
import { LeaseLostError, type HeldLease, acquireLease, takeLease } from '../../src/kube/election';
import { ApiError } from '../../src/kube/errors';
import { secrets } from '../../src/kube/resource';
import { whenAborted } from '../../src/runtime/signals';
import { VirtualClock } from '../support/virtual-clock';

/** The API server is a variable here, so that whole lease durations pass on virtual time. */
let lease: any;
let version: number;
let writes: string[];
/** Runs between the send of a request and its effect. */
let network: (request: ApiRequest) => unknown;
let stop: AbortController;
let clock: VirtualClock;
const onError = jest.fn();

function store({ metadata, spec }: any) {
  return (lease = { metadata: { ...metadata, resourceVersion: String(++version) }, spec });
}

function answer({ method, path, body }: any) {
  if (!path.includes('/leases')) return {};
  if (method !== 'POST' && !lease) throw new ApiError(method, 404);
  if (method === 'GET') return lease;
  if (body.metadata.resourceVersion !== lease?.metadata.resourceVersion) throw new ApiError(method, 409);
  return store(body);
}

async function send(request: ApiRequest) {
  request.beforeSend?.();
  if (request.method !== 'GET') writes.push(`${request.method} ${request.path}`);
  await network(request);
  return JSON.parse(JSON.stringify(answer(request)));
}
const client = new KubeClient({ request: send } as any);

beforeEach(() => {
  clock = new VirtualClock();
  [lease, version, writes, network, stop] = [undefined, 0, [], () => {}, new AbortController()];
  onError.mockClear();
});
afterEach(() => stop.abort());

const pass = (seconds: number) => clock.advance(seconds * 1000);
const outage = () => Promise.reject(new Error('unreachable'));
const heldBy = (holderIdentity: string, spec = {}) =>
  store({
    metadata: { namespace: 'system', name: 'sharder' },
    spec: { holderIdentity, leaseDurationSeconds: 15, renewTime: clock.date().toISOString(), ...spec },
  });

function candidate(identity: string) {
  const running = new AbortController();
  const options = { clock, namespace: 'system', name: 'sharder', identity, durationSeconds: 15, onError };
  const state = {
    held: undefined as HeldLease | undefined,
    running,
    hasEnded: false,
    done: acquireLease(client, options, stop.signal).then((held) => {
      void held?.run(running.signal).then(() => (state.hasEnded = true));
      return (state.held = held);
    }),
    write: () => client.scoped({ beforeWrite: state.held!.assertHeld }).create(secrets, {}),
  };
  return state;
}

async function leader(identity = 'me') {
  const { done, write, running } = candidate(identity);
  return { held: (await done)!, write, running };
}

describe('acquiring', () => {
  test('of three that start together one leads, and goes on leading', async () => {
    const all = ['a', 'b', 'c'].map(candidate);
    await pass(60);

    expect(all.map(({ held }) => held?.isHeld())).toEqual([true, undefined, undefined]);
    expect(lease.spec).toMatchObject({ holderIdentity: 'a', leaseDurationSeconds: 15, leaseTransitions: 0 });
    expect(lease.spec.renewTime).toMatch(/\.\d{6}Z$/);
    expect(onError).not.toHaveBeenCalled();
  });

  test('a holder whose clock is years behind keeps the Lease while it renews', async () => {
    const renew = (second: number) => heldBy('slow', { renewTime: new Date(second * 1000).toISOString() });
    renew(0);
    candidate('me');
    for (let second = 5; second <= 60; second += 5) {
      await pass(5);
      renew(second);
    }
    expect(writes).toEqual([]);
  });

  test('a dead holder whose clock was years ahead loses it after its own duration, and no sooner', async () => {
    heldBy('fast', { renewTime: '2999-01-01T00:00:00.000000Z', leaseDurationSeconds: 40 });
    const me = candidate('me');
    await pass(39.9);
    expect(me.held).toBeUndefined();
    await pass(2.2);
    expect(lease.spec).toMatchObject({ holderIdentity: 'me', leaseTransitions: 1 });
  });

  test('a jump of our own clock neither loses a Lease nor takes one', async () => {
    const { held } = await leader();
    const rival = candidate('rival');
    await pass(1);
    clock.date = () => new Date(clock.now() + 3_600_000);
    await pass(5);
    expect([held.isHeld(), rival.held]).toEqual([true, undefined]);
  });

  test('deleting a held Lease does not shorten the wait', async () => {
    heldBy('other');
    const me = candidate('me');
    await pass(1);
    lease = undefined;
    await pass(13.9);
    expect(me.held).toBeUndefined();
    await pass(2.2);
    expect(me.held?.isHeld()).toBe(true);
  });

  test('an outage is reported and outlasted', async () => {
    network = outage;
    const me = candidate('me');
    await pass(10);
    network = () => {};
    await pass(2.1);
    expect(onError).toHaveBeenCalledWith(new Error('unreachable'));
    expect(me.held?.isHeld()).toBe(true);
  });

  test('a candidate that is stopped does not wait for its read, or report it', async () => {
    network = ({ signal }) => (signal ? whenAborted(signal).then(outage) : new Promise(() => {}));
    const gaveUp = jest.fn();
    void candidate('me').done.then(gaveUp);
    stop.abort();
    await pass(0.1);
    expect(gaveUp).toHaveBeenCalledWith(undefined);
    expect(onError).not.toHaveBeenCalled();
  });
});

test('a Lease is taken from its holder at once, but only while it is as it was read', async () => {
  const options = { clock, namespace: 'system', name: 'sharder', identity: 'me', durationSeconds: 15, onError };
  const [stale, current] = [heldBy('other'), heldBy('other')];
  await expect(takeLease(client, stale, options)).rejects.toThrow('409');
  const held = await takeLease(client, current, options);
  expect([held.isHeld(), lease.spec.holderIdentity]).toEqual([true, 'me']);
});

describe('holding', () => {
  test('a leader that is cut off stops writing well before its Lease expires, and stays stopped', async () => {
    const { held, write } = await leader();
    network = outage;
    await pass(9.9);
    expect(held.signal.aborted).toBe(false);
    await pass(0.1);
    expect(held.signal.reason.message).toBe('no longer holds Lease system/sharder: could not renew it in time');

    [network, writes] = [() => {}, []];
    await pass(30);
    await expect(write()).rejects.toThrow(LeaseLostError);
    await held.release();
    expect(writes).toEqual([]);
  });

  test('it ends as soon as the Lease is lost, even while a renewal hangs', async () => {
    const me = candidate('me');
    await me.done;
    network = () => new Promise(() => {});
    await pass(9.9);
    expect(me.hasEnded).toBe(false);
    await pass(0.1);
    expect(me.hasEnded).toBe(true);
  });

  test('a shorter outage costs nothing', async () => {
    const { write } = await leader();
    network = outage;
    await pass(7);
    network = () => {};
    await pass(30);
    await expect(write()).resolves.toEqual({});
  });

  test('a slow renewal counts from when it was sent', async () => {
    const { held } = await leader();
    network = () => {
      network = outage;
      return clock.sleep(3000);
    };
    await pass(11.9);
    expect(held.isHeld()).toBe(true);
    await pass(0.1);
    expect(held.isHeld()).toBe(false);
  });

  test('a process that was frozen writes nothing, even before its timers have run', async () => {
    const { write } = await leader();
    clock.skip(60_000);
    await expect(write()).rejects.toThrow('could not renew it in time');
  });

  test('a Lease that was taken away is lost at the next renewal, and is not taken back', async () => {
    const { held, write } = await leader();
    const taken = heldBy('other');
    await pass(2.1);
    await expect(write()).rejects.toThrow('it was taken away');
    await held.release();
    await pass(30);
    expect(lease).toBe(taken);
  });

  test("somebody else's label survives renewals", async () => {
    const { held } = await leader();
    store({ ...lease, metadata: { ...lease.metadata, labels: { state: 'ready' } } });
    await pass(30);
    expect([held.isHeld(), lease.metadata.labels]).toEqual([true, { state: 'ready' }]);
  });

  test('a deleted Lease is created again', async () => {
    const { held } = await leader();
    lease = undefined;
    await pass(30);
    expect([held.isHeld(), lease.spec.holderIdentity]).toEqual([true, 'me']);
  });
});

describe('letting go', () => {
  test('a released Lease is taken at the next try', async () => {
    const { held, write } = await leader();
    const next = candidate('next');
    await pass(5);
    await held.release();
    await expect(write()).rejects.toThrow('released it');
    await pass(2.1);
    expect(next.held?.isHeld()).toBe(true);
  });

  test('a release gets through although others write the Lease before each of its first tries', async () => {
    const { held } = await leader();
    let edits = 3;
    network = ({ method }) => method === 'PUT' && edits-- > 0 && store(lease);
    await held.release();
    expect(lease.spec.holderIdentity).toBe('');
  });

  test('a renewal in flight cannot undo the release', async () => {
    const { held } = await leader();
    network = () => {
      network = () => {};
      return clock.sleep(1000);
    };
    await pass(2.5);
    await Promise.all([held.release(), pass(30)]);
    expect(lease.spec).toMatchObject({ holderIdentity: '', leaseDurationSeconds: 1 });
  });

  test('a Lease that stops running without a release is left to expire', async () => {
    const { running } = await leader();
    const before = lease;
    running.abort();
    await pass(30);
    expect([lease, clock.pendingTimers]).toEqual([before, 0]);
  });
});

describe('renewing on demand', () => {
  test('waits for a renewal that is under way, shares the next, and carries the annotations of that moment', async () => {
    const { held } = await leader();
    let note: string | undefined = 'old';
    held.annotate(() => ({ note }));
    network = () => clock.sleep(500);
    await pass(2.1);
    [note, writes] = [undefined, []];
    const renewed = Promise.all([held.renew(), held.renew()]).then(() => lease.metadata.annotations);

    await pass(0.5);
    expect(lease.metadata.annotations).toEqual({ note: 'old' });
    await pass(0.5);
    expect([(await renewed).note, writes.length]).toEqual([undefined, 1]);
  });

  test('fails if the write does, or the Lease is lost', async () => {
    const { held } = await leader();
    network = outage;
    await expect(held.renew()).rejects.toThrow('unreachable');
    network = () => {};
    heldBy('rival');
    await expect(held.renew()).rejects.toThrow(LeaseLostError);
  });
});
