import { Readable } from 'node:stream';
import { KubeClient } from '../../src/kube/client';
import { LeaseLostError, type Tenure, acquireLease } from '../../src/kube/election';
import { ApiError } from '../../src/kube/errors';
import { secrets } from '../../src/kube/resource';
import { whenAborted } from '../../src/runtime/signals';
import type { ApiRequest } from '../../src/kube/transport';

/** The API server is a variable here, so that whole lease durations pass on virtual time. */
let lease: any;
let version: number;
let writes: string[];
/** Runs between the send of a request and its effect. */
let network: (request: ApiRequest) => unknown;
let stop: AbortController;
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

async function open(request: ApiRequest) {
  request.beforeSend?.();
  if (request.method !== 'GET') writes.push(`${request.method} ${request.path}`);
  await network(request);
  return Readable.from([Buffer.from(JSON.stringify(answer(request)))]);
}
const client: KubeClient = Reflect.construct(KubeClient, [{ open }, {}]);

beforeEach(() => {
  jest.useFakeTimers();
  [lease, version, writes, network, stop] = [undefined, 0, [], () => {}, new AbortController()];
  onError.mockClear();
});
afterEach(() => {
  stop.abort();
  jest.clearAllTimers();
  jest.restoreAllMocks();
});

const pass = (seconds: number) => jest.advanceTimersByTimeAsync(seconds * 1000);
const outage = () => Promise.reject(new Error('unreachable'));
const heldBy = (holderIdentity: string, spec = {}) =>
  store({
    metadata: { namespace: 'system', name: 'sharder' },
    spec: { holderIdentity, leaseDurationSeconds: 15, renewTime: new Date().toISOString(), ...spec },
  });

function candidate(identity: string) {
  const options = { namespace: 'system', name: 'sharder', identity, durationSeconds: 15, onError };
  const state = {
    tenure: undefined as Tenure | undefined,
    done: acquireLease(client, options, stop.signal).then((tenure) => (state.tenure = tenure)),
    write: () => client.scoped({ beforeWrite: state.tenure!.assertHeld }).create(secrets, {}),
  };
  return state;
}

async function leader(identity = 'me') {
  const { done, write } = candidate(identity);
  return { tenure: (await done)!, write };
}

describe('acquiring', () => {
  test('of three that start together one leads, and goes on leading', async () => {
    const all = ['a', 'b', 'c'].map(candidate);
    await pass(60);

    expect(all.map(({ tenure }) => tenure?.isHeld())).toEqual([true, undefined, undefined]);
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
    expect(me.tenure).toBeUndefined();
    await pass(2.2);
    expect(lease.spec).toMatchObject({ holderIdentity: 'me', leaseTransitions: 1 });
  });

  test('a jump of our own clock neither ends a tenure nor starts one', async () => {
    const { tenure } = await leader();
    const rival = candidate('rival');
    await pass(1);
    jest.setSystemTime(Date.now() + 3_600_000);
    await pass(5);
    expect([tenure.isHeld(), rival.tenure]).toEqual([true, undefined]);
  });

  test('deleting a held Lease does not shorten the wait', async () => {
    heldBy('other');
    const me = candidate('me');
    await pass(1);
    lease = undefined;
    await pass(13.9);
    expect(me.tenure).toBeUndefined();
    await pass(2.2);
    expect(me.tenure?.isHeld()).toBe(true);
  });

  test('an outage is reported and outlasted', async () => {
    network = outage;
    const me = candidate('me');
    await pass(10);
    network = () => {};
    await pass(2.1);
    expect(onError).toHaveBeenCalledWith(new Error('unreachable'));
    expect(me.tenure?.isHeld()).toBe(true);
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

describe('holding', () => {
  test('a leader that is cut off stops writing well before its Lease expires, and stays stopped', async () => {
    const { tenure, write } = await leader();
    network = outage;
    await pass(9.9);
    expect(tenure.signal.aborted).toBe(false);
    await pass(0.1);
    expect(tenure.signal.reason.message).toBe('no longer holds Lease system/sharder: could not renew it in time');

    [network, writes] = [() => {}, []];
    await pass(30);
    await expect(write()).rejects.toThrow(LeaseLostError);
    await tenure.release();
    expect(writes).toEqual([]);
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
    const { tenure } = await leader();
    network = () => {
      network = outage;
      return new Promise((arrive) => setTimeout(arrive, 3000));
    };
    await pass(11.9);
    expect(tenure.isHeld()).toBe(true);
    await pass(0.1);
    expect(tenure.isHeld()).toBe(false);
  });

  test('a process that was frozen writes nothing, even before its timers have run', async () => {
    const { write } = await leader();
    jest.spyOn(performance, 'now').mockReturnValue(performance.now() + 60_000);
    await expect(write()).rejects.toThrow('could not renew it in time');
  });

  test('a Lease that was taken away ends the tenure at the next renewal, and is not taken back', async () => {
    const { tenure, write } = await leader();
    const taken = heldBy('other');
    await pass(2.1);
    await expect(write()).rejects.toThrow('it was taken away');
    await tenure.release();
    await pass(30);
    expect(lease).toBe(taken);
  });

  test("somebody else's label survives renewals", async () => {
    const { tenure } = await leader();
    store({ ...lease, metadata: { ...lease.metadata, labels: { state: 'ready' } } });
    await pass(30);
    expect([tenure.isHeld(), lease.metadata.labels]).toEqual([true, { state: 'ready' }]);
  });

  test('a deleted Lease is created again', async () => {
    const { tenure } = await leader();
    lease = undefined;
    await pass(30);
    expect([tenure.isHeld(), lease.spec.holderIdentity]).toEqual([true, 'me']);
  });
});

describe('letting go', () => {
  test('a released Lease is taken at the next look', async () => {
    const { tenure, write } = await leader();
    const next = candidate('next');
    await pass(5);
    await tenure.release();
    await expect(write()).rejects.toThrow('released it');
    await pass(2.1);
    expect(next.tenure?.isHeld()).toBe(true);
  });

  test('a renewal in flight cannot undo the release', async () => {
    const { tenure } = await leader();
    network = () => {
      network = () => {};
      return new Promise((arrive) => setTimeout(arrive, 1000));
    };
    await pass(2.5);
    await Promise.all([tenure.release(), pass(30)]);
    expect(lease.spec).toMatchObject({ holderIdentity: '', leaseDurationSeconds: 1 });
  });

  test('an abandoned Lease is left to expire', async () => {
    const { tenure } = await leader();
    const held = lease;
    tenure.abandon();
    await tenure.release();
    await pass(30);
    expect(lease).toBe(held);
  });
});

describe('renewing on demand', () => {
  test('waits for a renewal that is under way, shares the next, and carries the annotations of that moment', async () => {
    const { tenure } = await leader();
    let note: string | undefined = 'old';
    tenure.annotate(() => ({ note }));
    network = () => new Promise((arrive) => setTimeout(arrive, 500));
    await pass(2.1);
    [note, writes] = [undefined, []];
    const renewed = Promise.all([tenure.renew(), tenure.renew()]).then(() => lease.metadata.annotations);

    await pass(0.5);
    expect(lease.metadata.annotations).toEqual({ note: 'old' });
    await pass(0.5);
    expect([(await renewed).note, writes.length]).toEqual([undefined, 1]);
  });

  test('fails if the write does, or the Lease is lost', async () => {
    const { tenure } = await leader();
    network = outage;
    await expect(tenure.renew()).rejects.toThrow('unreachable');
    network = () => {};
    heldBy('rival');
    await expect(tenure.renew()).rejects.toThrow(LeaseLostError);
  });
});
