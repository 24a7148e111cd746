/**
 * The public `Shard` against a fake API server. To show that something has not happened, a test waits for a later event
 * that takes the same way through the shard, and never for a time.
 */
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { LeaseLostError, type ShardOptions, TerminalError, configMaps, secrets } from 'cdk8s-controller-sharding/shard';
import { RING_LABEL, SHARDER_HOLDER, drainLabel, shardLabel } from '../../src/api/labels';
import {
  DRAIN,
  NAME,
  RING,
  SHARD,
  api,
  assign,
  caughtUp,
  ended,
  errorsLogged,
  giveLeaseTo,
  holder,
  label,
  labelsOf,
  leaseRequests,
  reconciled,
  requestsFor,
  slowReconciler,
  startShard,
  stop,
  timesReconciled,
  until,
  writeChild,
} from './harness';

describe('joining the ring', () => {
  test('a shard holds a Lease of its name, and reconciles only the objects that are labelled for it', async () => {
    assign('theirs', 'shard-b');
    label('nobodys', {});
    assign('ours');
    startShard();

    await until(() => expect(reconciled).toEqual(['ours']));
    expect(api.get('leases', NAME)).toMatchObject({
      metadata: { namespace: 'system', labels: { [RING_LABEL]: RING } },
      spec: { holderIdentity: NAME, leaseDurationSeconds: 6 },
    });
    assign('theirs');
    await until(() => expect(reconciled).toEqual(['ours', 'theirs']));
  });

  test('nothing is reconciled before the Lease is held, and then only what a fresh list shows', async () => {
    giveLeaseTo(SHARDER_HOLDER);
    for (const name of ['kept', 'moved']) assign(name);
    startShard();

    await leaseRequests(2);
    expect({ holder: holder(), reconciled }).toEqual({ holder: SHARDER_HOLDER, reconciled: [] });
    const before = requestsFor('secrets').length;
    assign('moved', 'shard-b');
    giveLeaseTo('');
    await until(() => expect(reconciled).toEqual(['kept']));
    expect(requestsFor('secrets')[before]).toMatchObject({ method: 'GET', watch: false });
  });

  test('a running shard takes no more controllers, and no second run', async () => {
    const shard = startShard();
    expect(() => shard.addController(configMaps, { reconcile: async () => undefined })).toThrow('before run()');
    await expect(shard.run(stop.signal)).rejects.toThrow('a shard runs only once');
  });
});

describe('a shard whose caches cannot sync', () => {
  /** Returns what asks for `/readyz`. */
  async function startOwner() {
    const server = createServer();
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const healthPort = (server.address() as AddressInfo).port;
    await once(server.close(), 'close');
    assign('web');
    startShard({ owns: [configMaps] }, { healthPort });
    return async () => {
      const response = await fetch(`http://127.0.0.1:${healthPort}/readyz`);
      return `${response.status} ${await response.text()}`;
    };
  }
  const notSynced = (code: number) =>
    new RegExp(`^503 not ready\nthe cache of configmaps has not synced: .*${code}\n$`);

  test.each([
    ['may not list a kind', 403, false],
    ['may list a kind, but not watch it', 403, true],
    ['owns a kind that is not served', 404, false],
  ])('takes no Lease and says why, while it %s', async (_, code, watch) => {
    api.refuse = (request) => (request.resource === 'configmaps' && request.watch === watch ? code : undefined);
    const readyz = await startOwner();
    await until(async () => expect(await readyz()).toMatch(notSynced(code)));
    await until(() => expect(requestsFor('configmaps').length).toBeGreaterThan(3));
    expect({ leases: requestsFor('leases'), reconciled }).toEqual({ leases: [], reconciled: [] });

    api.refuse = () => undefined;
    await until(async () => expect(await readyz()).toBe('200 ok\n'));
    await until(() => expect(reconciled).toEqual(['web']));
  });

  test('stops when it is told to', async () => {
    api.refuse = () => 403;
    const readyz = await startOwner();
    await until(async () => expect(await readyz()).toContain('403'));
    stop.abort();
    expect(await ended).toBeUndefined();
    expect(requestsFor('leases')).toEqual([]);
  });

  test('is not ready with its Lease alone, and keeps it through errors that pass', async () => {
    api.refuse = ({ resource }) => (resource === 'configmaps' && holder() ? 500 : undefined);
    const readyz = await startOwner();
    await until(async () => expect(await readyz()).toMatch(notSynced(500)));
    expect({ holder: holder(), reconciled }).toEqual({ holder: NAME, reconciled: [] });

    api.refuse = () => undefined;
    await until(async () => expect(await readyz()).toBe('200 ok\n'));
  });

  test('gives its Lease back if it loses the permission while it joins', async () => {
    api.refuse = ({ resource }) => (resource === 'configmaps' && holder() ? 403 : undefined);
    await startOwner();
    expect(await ended).toMatchObject({ code: 403, message: expect.stringContaining('configmaps') });
    expect(holder()).toBe('');
  });
});

test('a reconcile sees the labels of no ring, on its object or on what its calls return', async () => {
  const ofRings = { [SHARD]: NAME, [shardLabel('other')]: 'x', [drainLabel('other')]: 'true' };
  label('web', { app: 'web', ...ofRings });
  label('child', ofRings, 'configmaps');
  let seen: unknown[] = [];
  startShard({
    async reconcile(secret, context) {
      const objects = [
        secret,
        await context.get(secrets, 'web'),
        ...(await context.list(secrets)),
        await writeChild(context),
        await context.patch(configMaps, 'child', {}),
      ];
      seen = objects.map((object) => object!.metadata.labels);
    },
  });
  await until(() => expect(seen).toEqual([{ app: 'web' }, { app: 'web' }, { app: 'web' }, {}, {}]));
  expect(labelsOf('web')).toMatchObject(ofRings);
});

describe('a drain', () => {
  test('is acknowledged only after the running reconcile has ended, and starts no new one', async () => {
    const { reconcile, begun, finish } = slowReconciler();
    for (const name of ['slow', 'idle']) assign(name);
    startShard({ reconcile });
    const { signal } = await begun;

    for (const name of ['slow', 'idle']) label(name, { [DRAIN]: 'true' });
    await until(() => expect(labelsOf('idle')).toEqual({}));
    await caughtUp();
    expect(labelsOf('slow')).toEqual({ [SHARD]: NAME, [DRAIN]: 'true' });
    expect(signal.aborted).toBe(false);

    finish();
    await until(() => expect(labelsOf('slow')).toEqual({}));
    expect(timesReconciled('slow')).toBe(1);
  });

  test('that is cancelled just before its acknowledgement arrives leaves the object on the shard', async () => {
    label('web', { [SHARD]: NAME, [DRAIN]: 'true' });
    api.refuse = ({ method, name }) => void (method === 'PATCH' && name === 'web' && label('web', { [DRAIN]: null }));
    startShard();

    await until(() => expect(reconciled).toContain('web'));
    expect(labelsOf('web')).toEqual({ [SHARD]: NAME });
  });

  test('is acknowledged although the object changes before every write', async () => {
    label('web', { [SHARD]: NAME, [DRAIN]: '1' });
    let writes = 0;
    const touch = () => api.patch('secrets', 'web', { data: { writes: ++writes } });
    api.refuse = ({ method, name }) => void (method === 'PATCH' && name === 'web' && touch());
    startShard();
    await until(() => expect(labelsOf('web')).toEqual({}));
  });

  test('that was cancelled and begun again is not acknowledged before the shard has seen that', async () => {
    assign('web');
    startShard();
    await until(() => expect(reconciled).toContain('web'));
    let patches = 0;
    api.refuse = ({ method, name }) => {
      if (method !== 'PATCH' || name !== 'web' || patches++ > 0) return undefined;
      api.isWatchStalled = true;
      for (const value of [null, '2']) label('web', { [DRAIN]: value });
      return undefined;
    };
    label('web', { [DRAIN]: '1' });
    await until(() => expect(patches).toBeGreaterThan(2));
    expect(labelsOf('web')).toEqual({ [SHARD]: NAME, [DRAIN]: '2' });
  });
});

describe('a running reconcile is aborted, and can write no more,', () => {
  async function expectAborted(cause: () => unknown, options?: Partial<ShardOptions>) {
    const { reconcile, begun, finish } = slowReconciler();
    assign('slow');
    startShard({ reconcile }, options);
    const context = await begun;
    await writeChild(context);

    cause();
    await until(() => expect(context.signal.aborted).toBe(true));
    await expect(writeChild(context)).rejects.toThrow();
    expect(requestsFor('configmaps')).toHaveLength(1);
    finish();
  }

  test('when the Lease is taken, which the shard then leaves alone', async () => {
    await expectAborted(() => giveLeaseTo(SHARDER_HOLDER));
    expect(await ended).toBeInstanceOf(LeaseLostError);
    expect(holder()).toBe(SHARDER_HOLDER);
  });

  test('when the Lease cannot be renewed', async () => {
    await expectAborted(() => (api.refuse = ({ resource }) => (resource === 'leases' ? 403 : undefined)));
    expect(await ended).toBeInstanceOf(LeaseLostError);
  });

  test('when its object is labelled for another shard', async () => {
    await expectAborted(() => assign('slow', 'shard-b'));
    await caughtUp();
    expect(holder()).toBe(NAME);
  });

  test('when the grace period of a stop is over', async () => {
    await expectAborted(() => stop.abort(), { shutdownGraceSeconds: 0 });
    expect(await ended).toBeUndefined();
    expect(holder()).toBe('');
  });
});

describe('a stop', () => {
  test('starts no reconcile, lets the running one finish, and only then releases the Lease', async () => {
    const { reconcile, begun, finish } = slowReconciler();
    for (const name of ['slow', 'queued']) assign(name);
    startShard({ reconcile, concurrency: 1 });
    const context = await begun;

    stop.abort();
    await leaseRequests(1);
    expect(holder()).toBe(NAME);
    await writeChild(context);

    finish();
    expect(await ended).toBeUndefined();
    expect(holder()).toBe('');
    expect(reconciled).toEqual(['slow']);
  });

  test('does not release the Lease while a reconcile ignores its signal', async () => {
    const { reconcile, begun } = slowReconciler();
    assign('slow');
    startShard({ reconcile }, { shutdownGraceSeconds: 0 });
    await begun;

    stop.abort();
    expect(await ended).toHaveProperty('message', expect.stringContaining('the Lease is left to expire'));
    expect(holder()).toBe(NAME);
  });

  test('ends the wait for a Lease that another holds', async () => {
    giveLeaseTo(SHARDER_HOLDER);
    startShard();
    await leaseRequests(1);

    stop.abort();
    expect(await ended).toBeUndefined();
    expect(holder()).toBe(SHARDER_HOLDER);
  });
});

describe('a reconcile runs again', () => {
  test('after an error, but after a TerminalError only when the object changes', async () => {
    for (const name of ['terminal', 'flaky']) assign(name);
    startShard({
      async reconcile({ metadata: { name } }) {
        if (name === 'terminal') throw new TerminalError('bad spec');
        if (timesReconciled(name) <= 3) throw new Error('try again');
      },
    });

    await until(() => expect(timesReconciled('flaky')).toBe(4));
    expect(timesReconciled('terminal')).toBe(1);
    expect(errorsLogged).toContainEqual(expect.objectContaining({ error: 'bad spec' }));
    expect(errorsLogged).toContainEqual(expect.objectContaining({ error: 'try again', failures: 3 }));
    label('terminal', { edited: 'true' });
    await until(() => expect(timesReconciled('terminal')).toBe(2));
  });

  test('when it asks to', async () => {
    assign('web');
    startShard({ reconcile: async () => (reconciled.length < 3 ? { requeueAfterMs: 1 } : undefined) });
    await until(() => expect(reconciled).toEqual(['web', 'web', 'web']));
  });

  test('when a child that it applied changes or is deleted, but not for the child of another kind', async () => {
    const { uid } = assign('web').metadata;
    assign('other');
    startShard({
      owns: [configMaps],
      async reconcile(owner, { apply }) {
        if (owner.metadata.name !== 'web' || api.get('configmaps', 'child')) return;
        await apply(configMaps, { metadata: { name: 'child' } }, { owner });
      },
    });
    await until(() => expect(api.get('configmaps', 'child')).toBeDefined());
    const reference = { apiVersion: 'v1', kind: 'Secret', name: 'web', uid, controller: true };
    expect(api.get('configmaps', 'child').metadata).toMatchObject({ namespace: 'team', ownerReferences: [reference] });

    const ownerReferences = [{ ...reference, kind: 'Service', name: 'other' }];
    api.patch('configmaps', 'unrelated', { metadata: { ownerReferences } });
    // As the webhook would.
    for (const name of ['unrelated', 'child']) label(name, { [SHARD]: NAME }, 'configmaps');
    await until(() => expect(timesReconciled('web')).toBe(2));
    expect(timesReconciled('other')).toBe(1);

    api.delete('configmaps', 'child');
    await until(() => expect(api.get('configmaps', 'child')).toBeDefined());
  });
});
