/** One tenant misbehaves, on virtual time. The others have to fare as they would without it. */
import { RING_LABEL, recordOf } from '../../../src/api/labels';
import { heldSpec } from '../../../src/kube/lease';
import { DENIALS } from '../../simulation/cluster/neighbours';
import { LEASE_NAMESPACE, RING, TENANT_LABEL, assignmentIn, groupResource } from '../../simulation/names';
import { Scenario } from '../../simulation/scenario';

const numbered = (prefix: string, count: number) => Array.from({ length: count }, (_, i) => `${prefix}-${i}`);
const HANGS = { hangsMs: 10_000 };
const GOOD = numbered('good', 20);

/** Each namespace has so many Apps with their children, on shard-a. */
async function withTenants(appsIn: Record<string, number>, settings = {}): Promise<Scenario> {
  const world = await Scenario.atRest(settings);
  for (const name of Object.keys(appsIn)) world.createNamespace(name, 'shard-a');
  await world.clock.advance(10_000);
  for (const [name, apps] of Object.entries(appsIn)) {
    for (let app = 0; app < apps; app++) void world.workload.create(name, 'user');
  }
  await world.clock.advance(30_000);
  expect(world.auditor.unrest()).toBeUndefined();
  world.calls.length = 0;
  return world;
}

const each = (names: string[], apps: number) => Object.fromEntries(names.map((name) => [name, apps]));
const objectsOf = (world: Scenario, resource: string, namespace: string) =>
  world.store.list(resource).filter(({ metadata }) => metadata.namespace === namespace);
const appsOn = (world: Scenario, namespace: string) =>
  objectsOf(world, 'apps', namespace).map((app) => (assignmentIn(app).draining ? 'drained' : assignmentIn(app).shard));

async function msUntil(world: Scenario, holds: () => boolean): Promise<number> {
  const startedAt = world.clock.now();
  while (!holds()) {
    await world.clock.advance(20);
    if (world.clock.now() - startedAt > 300_000) throw new Error(`it never came to that: ${world.auditor.unrest()}`);
  }
  expect(world.auditor.violations).toEqual([]);
  return world.clock.now() - startedAt;
}

const msUntilMoved = (world: Scenario, names: string[]) =>
  msUntil(world, () => names.every((name) => appsOn(world, name).every((shard) => shard === 'shard-b')));

const MOVES = {
  failover: (world: Scenario) => world.shards.get('shard-a')!.leave(),
  handover: (world: Scenario) =>
    world.store.list('namespaces').forEach(({ metadata }) => world.pin(metadata.name, 'shard-b')),
};

describe.each(Object.entries(MOVES))('in a %s', (_, move) => {
  test.each([1, 10])('%d tenants whose webhooks hang cost the others at most a fifth more', async (count) => {
    const bad = numbered('bad', count);
    async function msOfOthers(effect?: typeof HANGS) {
      const world = await withTenants({ ...each(bad, 10), ...each(GOOD, 10) });
      if (effect) for (const namespace of bad) world.neighbours.add({ namespace }, effect);
      move(world);
      return msUntilMoved(world, GOOD);
    }
    expect((await msOfOthers(HANGS)) / (await msOfOthers())).toBeLessThanOrEqual(1.2);
  });

  test('a tenant whose webhook hangs gets there in the end', async () => {
    const world = await withTenants({ bad: 5 }, { drainTimeoutMs: 60_000 });
    world.neighbours.add({ namespace: 'bad' }, HANGS);
    move(world);
    expect(await msUntilMoved(world, ['bad'])).toBeGreaterThan(3 * HANGS.hangsMs);
  });

  test.each(['configmaps', 'namespaces'])(
    'one of the %s that is written 50 times a second costs no more',
    async (kind) => {
      async function ms(isHot: boolean) {
        const world = await withTenants({ busy: 150 });
        const { metadata } = world.store.list(kind).at(-1);
        if (isHot) void world.neighbours.keepWriting(kind, metadata, 60_000);
        move(world);
        return msUntilMoved(world, ['busy']);
      }
      expect((await ms(true)) / (await ms(false))).toBeLessThanOrEqual(1.2);
    },
  );
});

test('more tenants whose webhooks hang than there are workers leave the others served within two seconds', async () => {
  const bad = numbered('bad', 50);
  const world = await withTenants({ ...each(bad, 2), ...each(GOOD, 1) });
  for (const namespace of bad) world.neighbours.add({ namespace }, HANGS);
  MOVES.failover(world);
  expect(await msUntilMoved(world, GOOD)).toBeLessThan(2000);
});

test("two rings whose writes hang cost a third ring's failover at most a fifth more", async () => {
  const RESOURCES = ['services', 'limitranges'];
  async function msOfFailover(effect?: typeof HANGS) {
    const world = await withTenants(each(GOOD, 10));
    const { store, clock } = world;
    const bad = numbered('bad', 4);
    for (const name of bad) store.create('namespaces', { metadata: { name, labels: { bad: 'true' } } });
    for (const resource of RESOURCES) {
      for (const namespace of bad) {
        for (const name of numbered('object', 100)) store.create(resource, { metadata: { namespace, name } });
      }
      const spec = {
        resources: [groupResource(resource)],
        namespaceSelector: { matchLabels: { bad: 'true' } },
        sharding: { settleSeconds: 0 },
      };
      store.create('controllerrings', { metadata: { name: resource, generation: 1 }, spec });
      const metadata = { namespace: 'shards', name: resource, labels: { [RING_LABEL]: resource } };
      store.create('leases', { metadata, spec: heldSpec(undefined, resource, 3600, clock.date()) });
    }
    if (effect) for (const namespace of bad) world.neighbours.add({ namespace }, effect);
    await clock.advance(25_000);
    const isLabelled = (resource: string) => store.list(resource).map(({ metadata }) => !!metadata.labels);
    for (const resource of RESOURCES) expect(new Set(isLabelled(resource))).toEqual(new Set([true, !effect]));
    MOVES.failover(world);
    return msUntilMoved(world, GOOD);
  }
  expect((await msOfFailover(HANGS)) / (await msOfFailover())).toBeLessThanOrEqual(1.2);
});

test('a small namespace does not wait for the failover of a large one', async () => {
  const world = await withTenants({ large: 200, small: 3 }, { maxConcurrentWrites: 4 });
  MOVES.failover(world);
  expect(await msUntilMoved(world, ['small'])).toBeLessThan(800);
  expect(appsOn(world, 'large')).not.toContain('shard-b');
});

const CAUSES = {
  policy: "422 ValidatingAdmissionPolicy 'frozen' with binding 'frozen' denied request",
  webhook: '500 failed calling webhook "tenant.example.com"',
  'webhook with a code of its own': '409 admission webhook "tenant.example.com" denied the request',
  reverts: 'a mutating webhook or policy changes the labels back',
};

describe.each(Object.entries(CAUSES) as [keyof typeof DENIALS, string][])(
  'an object that refuses (%s)',
  (effect, cause) => {
    async function withRefusal(resource: string) {
      const world = await withTenants({ shop: 5 });
      const { metadata } =
        resource === 'namespaces' ? world.store.list(resource).at(-1) : objectsOf(world, resource, 'shop')[0];
      const object =
        resource === 'namespaces'
          ? 'namespace shop'
          : `${resource.replace('apps', 'apps.paas.example.com')} shop/${metadata.name}`;
      const said = resource === 'namespaces' ? cause.replace('labels back', 'annotations back') : cause;
      async function expectNamed() {
        expect(world.condition('Converged')).toMatchObject({
          reason: 'WriteFailed',
          message: `Cannot label ${object}: ${said}.`,
        });
        expect(await world.leader!.metrics.scrape()).toContain(`object="${object}",cause=${JSON.stringify(said)}} 1`);
      }
      return { world, metadata, expectNamed, end: world.neighbours.add(metadata, effect) };
    }

    test.each(['apps', 'secrets', 'configmaps', 'namespaces'])(
      'of the %s calls a handover off, which is not begun again until it can end',
      async (resource) => {
        const { world, expectNamed, end } = await withRefusal(resource);
        world.pin('shop', 'shard-b');
        await world.clock.advance(resource === 'configmaps' ? 3500 : 1500);
        expect([world.shardsIn('shop'), appsOn(world, 'shop').includes('drained')]).toEqual([['shard-a'], false]);
        await expectNamed();

        const { version } = world.store;
        await world.clock.advance(120_000);
        expect(world.store.history.slice(version).filter(({ resource }) => resource !== 'leases')).toEqual([]);
        await expectNamed();

        end();
        expect(await msUntilMoved(world, ['shop'])).toBeLessThan(20_000);
      },
    );

    test('keeps only its owners from a failover, and those are not left to a shard that returns', async () => {
      const { world, metadata, expectNamed, end } = await withRefusal('configmaps');
      void world.neighbours.keepWriting('configmaps', metadata, 200_000);
      MOVES.failover(world);
      await world.clock.advance(1500);
      expect(appsOn(world, 'shop').sort()).toEqual([...Array(4).fill('shard-b'), undefined]);
      await expectNamed();

      world.pin('shop', 'shard-b');
      world.startShard('shard-a');
      await world.clock.advance(55_000);
      expect(world.shards.get('shard-a')!.isWorking).toBe(false);
      await world.clock.advance(45_000);
      expect(world.shards.get('shard-a')!.isWorking).toBe(true);
      world.calls.length = 0;
      await world.clock.advance(60_000);
      expect(world.calls.filter(({ name }) => name === metadata.name).length).toBeLessThan(20);

      end();
      expect(await msUntilMoved(world, ['shop'])).toBeLessThan(20_000);
    });
  },
);

test('an object whose webhook hangs keeps only its owners waiting in a failover', async () => {
  const world = await withTenants({ shop: 30 });
  world.neighbours.add(objectsOf(world, 'configmaps', 'shop')[0].metadata, HANGS);
  MOVES.failover(world);
  await world.clock.advance(1500);
  expect(appsOn(world, 'shop').filter((shard) => shard !== 'shard-b')).toEqual(['shard-a']);
  await msUntilMoved(world, ['shop']);
});

test('an object whose writes time out calls a handover off, and is named', async () => {
  const world = await withTenants({ shop: 3 }, { drainTimeoutMs: 60_000 });
  const { metadata } = objectsOf(world, 'configmaps', 'shop')[0];
  world.neighbours.add(metadata, { hangsMs: 31_000 });
  world.pin('shop', 'shard-b');
  await world.clock.advance(35_000);
  expect(appsOn(world, 'shop')).toEqual(Array(3).fill('shard-a'));
  expect(world.condition('Converged').message).toContain(`shop/${metadata.name}: no answer`);
});

test('a Namespace that begins to refuse in mid-handover keeps its flag, and its objects go back to work', async () => {
  const world = await withTenants({ shop: 3 }, { drainTimeoutMs: 60_000 });
  world.pin('shop', 'shard-b');
  await world.clock.advance(1500);
  const end = world.neighbours.add({ name: 'shop' }, 'policy');
  await world.clock.advance(5000);
  expect(appsOn(world, 'shop')).toEqual(Array(3).fill('shard-a'));
  expect(world.condition('Converged').message).toContain('namespace shop: 422');
  end();
  await msUntilMoved(world, ['shop']);
});

test("a failover with a write that hangs keeps no other tenant's handover waiting", async () => {
  const world = await withTenants({ shop: 3, other: 1 });
  world.startShard('shard-c');
  world.pin('other', 'shard-c');
  await world.clock.advance(20_000);
  world.neighbours.add(objectsOf(world, 'configmaps', 'shop')[0].metadata, { hangsMs: 25_000 });
  MOVES.failover(world);
  await world.clock.advance(3000);
  world.pin('other', 'shard-b');
  expect(await msUntilMoved(world, ['other'])).toBeLessThan(4000);
});

test("a platform's namespace that refuses its label does not keep the ring from converging, until it has an object", async () => {
  const world = await Scenario.atRest();
  world.neighbours.add({ name: 'platform' }, 'policy');
  world.createNamespace('platform');
  await world.clock.advance(10_000);
  expect(world.condition('Converged').status).toBe('True');
  expect(world.store.list('events').at(-1)).toMatchObject({
    reason: 'NamespaceSkipped',
    message: expect.stringContaining('platform'),
  });

  void world.workload.create('platform', 'user');
  await world.clock.advance(2000);
  expect(world.condition('Converged').message).toMatch(/^Cannot label namespace platform: 422/);
});

test('50 rings over the same namespaces write each once, and never conflict', async () => {
  const world = await Scenario.atRest();
  const { store, clock } = world;
  const rings = numbered('ring', 50);
  for (const name of numbered('tenant', 11)) world.createNamespace(name);
  await clock.advance(10_000);
  world.calls.length = 0;
  for (const name of rings) {
    const spec = { resources: [groupResource('services')], sharding: { settleSeconds: 0 } };
    store.create('controllerrings', { metadata: { name, generation: 1 }, spec });
    const metadata = { namespace: 'shards', name, labels: { [RING_LABEL]: name } };
    store.create('leases', { metadata, spec: heldSpec(undefined, name, 3600, clock.date()) });
  }
  const isPlaced = ({ metadata }) => rings.every((ring) => recordOf(ring, metadata).shard === ring);
  // A ring that starts waits 3 s for more shards.
  expect(await msUntil(world, () => store.list('namespaces').every(isPlaced))).toBeLessThan(3000 + 3000);
  expect(world.calls.filter(({ method, resource }) => method === 'PATCH' && resource === 'namespaces')).toHaveLength(
    600,
  );
});

describe('a namespace that leaves the selector', () => {
  test('is drained, and keeps none of the labels', async () => {
    const world = await withTenants({ shop: 5 });
    world.select('shop', false);
    await world.clock.advance(5000);
    expect([world.shardsIn('shop'), world.auditor.unrest()]).toEqual([[undefined], undefined]);
    expect(world.store.get('namespaces', { name: 'shop' }).metadata.labels).toEqual({ [TENANT_LABEL]: 'false' });
    expect(world.calls.some(({ body }) => JSON.stringify(body ?? '').includes('"true"'))).toBe(true);
  });

  test('while no sharder runs, and without its own label, is released by the next', async () => {
    const world = await withTenants({ shop: 2 });
    for (const replica of world.replicas) replica.kill();
    world.store.replace('namespaces', { metadata: { name: 'shop', labels: {} } });
    world.startReplica();
    await world.clock.advance(30_000);
    expect(world.shardsIn('shop')).toEqual([undefined]);
  });

  test('does not get its shard the blame for an object that refuses its drain', async () => {
    const world = await withTenants({ shop: 2 });
    world.neighbours.add(objectsOf(world, 'apps', 'shop')[0].metadata, 'policy');
    world.select('shop', false);
    await world.clock.advance(60_000);
    expect(world.condition('Converged').reason).toBe('WriteFailed');
    expect(world.condition('ShardsAvailable').message).toBe('Shards are ready for work.');
  });

  test('is named while its shard holds on to an object', async () => {
    const world = await withTenants({ shop: 2 });
    const { name, uid } = objectsOf(world, 'apps', 'shop')[0].metadata;
    world.neverAcknowledged.add(uid);
    world.select('shop', false);
    await world.clock.advance(15_000);
    expect(world.condition('Converged')).toMatchObject({
      reason: 'DrainNotAcknowledged',
      message: expect.stringContaining(`shop/${name}`),
    });
  });
});

describe('a bad shard', () => {
  function addLease(world: Scenario, name: string, seconds: number) {
    const metadata = { namespace: LEASE_NAMESPACE, name, labels: { [RING_LABEL]: RING } };
    world.store.create('leases', { metadata, spec: heldSpec(undefined, name, seconds, world.clock.date()) });
  }

  test('with a Lease of 68 years is named, and is dead two hours after its last renewal', async () => {
    const world = await Scenario.atRest({ leaderLeaseSeconds: 120 });
    addLease(world, 'eternal', 2 ** 31 - 1);
    world.createNamespace('shop', 'eternal');
    await world.clock.advance(7_100_000);
    expect(world.condition('ShardsAvailable').message).toContain(
      `3600 s, although they state more: ${LEASE_NAMESPACE}/eternal.`,
    );
    expect(world.shardsIn('shop')).toEqual(['eternal']);
    await world.clock.advance(120_000);
    expect(world.shardsIn('shop')).toEqual(['shard-b']);
  });

  test.each([false, true])(
    "with a Lease of an hour delays no other's failover (new leader: %s)",
    async (isNewLeader) => {
      const world = await Scenario.atRest();
      addLease(world, 'slow', 3600);
      world.pin('red', 'shard-a');
      await world.clock.advance(1000);
      if (isNewLeader) for (const replica of world.replicas) replica.kill();
      world.shards.get('shard-a')!.kill();
      world.store.delete('leases', { namespace: LEASE_NAMESPACE, name: 'shard-a' });
      if (isNewLeader) world.startReplica();
      await world.clock.advance(isNewLeader ? 40_000 : 16_000);
      expect(world.shardsIn('red')).not.toContain('shard-a');
    },
  );

  test("that does not acknowledge one tenant's drain still gets namespaces, and gives others up", async () => {
    const world = await withTenants({ other: 1 });
    const [app] = objectsOf(world, 'apps', 'red');
    world.neverAcknowledged.add(app.metadata.uid);
    world.pin('red', 'shard-b');
    await world.clock.advance(10_000);
    expect(world.condition('Converged').reason).toBe('DrainNotAcknowledged');

    const newcomers = numbered('new', 6);
    for (const name of newcomers) world.createNamespace(name);
    world.pin('other', 'shard-b');
    await world.clock.advance(5000);
    expect(newcomers.flatMap((name) => world.shardsIn(name))).toContain('shard-a');
    expect(world.shardsIn('other')).toEqual(['shard-b']);
  });
});

test('with one seat the sharder keeps its Lease, ends a failover before any handover, and says that it is throttled', async () => {
  const world = await withTenants({ ...each(GOOD, 20), elsewhere: 1 });
  const { clock, leader, store } = world;
  world.startShard('shard-c');
  world.pin('elsewhere', 'shard-c');
  await clock.advance(20_000);
  const { version } = store;
  world.neighbours.seats = 1;
  MOVES.failover(world);
  await clock.advance(3000);
  world.pin('elsewhere', 'shard-b');
  await clock.advance(7000);
  expect(world.condition('Converged').reason).toBe('Throttled');

  await msUntil(world, () => GOOD.every((name) => !appsOn(world, name).includes('shard-a')));
  expect(appsOn(world, 'elsewhere')).toEqual(['shard-c']);
  const holders = store.history.slice(version).filter(({ current }) => current?.metadata.name === 'sharder');
  expect(new Set(holders.map(({ current }) => current.spec.holderIdentity))).toEqual(new Set([leader!.identity]));
  const rejected = Number(/throttled_requests_total (\d+)/.exec(await leader!.metrics.scrape())![1]);
  expect(rejected).toBeGreaterThan(0);
  expect(rejected).toBeLessThan(world.calls.length / 8);
  await msUntilMoved(world, ['elsewhere']);
});
