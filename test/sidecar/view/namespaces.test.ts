/** Which namespaces a pod's controller sees, on virtual time. */
import type { ShardMap } from '../../../src/api/shares/map';
import { positionIn, recordName } from '../../../src/api/shares/records';
import { NO_IDENTITY } from '../../../src/sidecar/wire/objects';
import { VirtualClock } from '../../support/virtual-clock';
import { PODS, REPLICA_SETS } from '../context';
import { OTHER, OWN, type RingPod, Ring, bucketsOf } from '../ring';

const TENANT = { tenant: 'true' };

let clock: VirtualClock;
let ring: Ring;
let pod: RingPod;

async function startSidecar(name?: string): Promise<RingPod> {
  const started = ring.startSidecar({ name, config: { sidecar: { sharedNamespaces: ['other-shared'] } } });
  await clock.advance(1000);
  return started;
}

async function start(map: Partial<ShardMap> = {}): Promise<void> {
  clock = new VirtualClock();
  ring = new Ring(clock, map);
  pod = await startSidecar();
}

/** As the proxy asks for each event of a watch. */
async function shows(resource: string, namespace: string, { view } = pod): Promise<boolean> {
  const object = { namespace, resourceVersion: `${ring.store.version}`, identity: () => NO_IDENTITY };
  if (view!.isUndecided(resource, object)) await view!.decide(resource, [object], 'Read');
  return view!.shows(resource, object, 'Changed');
}

/** Returns a function that tells the resources whose informers have had to list again since. */
function noteRelists(): () => string[] {
  const signals = [REPLICA_SETS, PODS].map((resource) => [resource, pod.view!.relistsOf(resource)!.signal] as const);
  return () => signals.flatMap(([resource, signal]) => (signal.aborted ? [resource] : []));
}

describe('without rules on labels', () => {
  test('the name decides, for the life of the pod, and no Namespace need exist', async () => {
    await start();
    ring.swapShares();
    await clock.advance(5000);
    expect([await shows(REPLICA_SETS, 'shop'), await shows(REPLICA_SETS, 'other')]).toEqual([true, false]);
  });

  test('a shared namespace shows its controlled objects, and is never left out on the server', async () => {
    await start();
    expect([await shows(PODS, 'other-shared'), await shows(REPLICA_SETS, 'other-shared')]).toEqual([true, false]);
    await shows(PODS, 'other');
    expect(pod.view!.owns('other-shared')).toBe(false);
    expect(pod.view!.exclusions.terms()).toEqual(['metadata.namespace!=other']);
  });

  test('a namespace that the map names goes by that, and one that a round moves is in no new view', async () => {
    const buckets = new Map([['', bucketsOf(OWN, OTHER)]]);
    const named = new Map(Object.entries({ '/other-pinned': OWN, '/pinned': OTHER }));
    const next = { buckets, named: new Map([...named, ['/moving', OTHER]]) };
    const round = { reason: 'Pin' as const, donors: { [OWN]: 0 }, receivers: [OTHER], next, records: {} };
    await start({ shares: { buckets, named }, round });
    const names = ['shop', 'pinned', 'moving', 'other-pinned'];
    expect(names.filter((name) => pod.view!.owns(name))).toEqual(['shop', 'other-pinned']);
  });
});

describe.each<[string, Partial<ShardMap>]>([
  ['a selector', {}],
  ['a selector and records', { recordsSince: 1, rules: { spaces: [], groupByLabel: 'team' } }],
])('with %s', (_, map) => {
  beforeEach(() => start({ selector: { matchLabels: TENANT }, ...map }));

  test('a namespace that is created with its labels costs no relist, even while the cache lacks it', async () => {
    const relisted = noteRelists();
    pod.api.isStale = true;
    for (const name of ['shop', 'other']) ring.createNamespace(name, TENANT);
    const seen = [await shows(PODS, 'shop'), await shows(REPLICA_SETS, 'shop'), await shows(PODS, 'other')];
    await clock.advance(5000);
    expect([seen, relisted(), ring.report().outdated]).toEqual([[true, true, false], [], undefined]);
  });

  test('one that is deleted and made again costs none either', async () => {
    const relisted = noteRelists();
    for (let times = 0; times < 6; times++) {
      ring.createNamespace('shop', times > 0 ? TENANT : {});
      expect(await shows(REPLICA_SETS, 'shop')).toBe(times > 0);
      ring.store.delete('namespaces', { name: 'shop' });
    }
    expect(relisted()).toEqual([]);
  });

  test('one that is labelled later joins with one relist, while no main object was hidden', async () => {
    ring.createNamespace('late');
    expect(await shows(PODS, 'late')).toBe(false);
    expect(pod.view!.exclusions.terms()).toEqual([]);
    const relisted = noteRelists();
    ring.label('late', TENANT);
    await clock.advance(3000);
    expect([relisted(), pod.view!.owns('late')]).toEqual([[PODS], true]);

    const again = noteRelists();
    expect(await shows(REPLICA_SETS, 'late')).toBe(true);
    await clock.advance(60_000);
    expect([again(), ring.report().outdated]).toEqual([[], undefined]);
  });

  test('the next waits 30 s for its relist, unless a main object comes first', async () => {
    const names = ['first', 'patient', 'urgent'];
    for (const name of names) {
      ring.createNamespace(name);
      await shows(PODS, name);
    }
    const owned = () => names.filter((name) => pod.view!.owns(name));
    for (const name of names) {
      ring.label(name, TENANT);
      await clock.advance(3000);
    }
    expect(owned()).toEqual(['first']);
    expect([await shows(REPLICA_SETS, 'urgent'), owned()]).toEqual([true, ['first', 'urgent']]);
    await clock.advance(33_000);
    expect(owned()).toEqual(names);
  });

  test('one that is labelled after a main object was hidden stays hidden, and is reported', async () => {
    ring.createNamespace('late');
    await shows(REPLICA_SETS, 'late');
    const relisted = noteRelists();
    ring.label('late', TENANT);
    await clock.advance(3000);
    expect([await shows(REPLICA_SETS, 'late'), relisted(), ring.report().outdated]).toEqual([false, [], ['late']]);
  });

  test('one that loses its label stays in view, and is reported until the label is back', async () => {
    ring.createNamespace('shop', TENANT);
    await shows(PODS, 'shop');
    ring.label('shop', { tenant: null });
    await clock.advance(3000);
    expect([await shows(REPLICA_SETS, 'shop'), ring.report().outdated]).toEqual([true, ['shop']]);
    ring.label('shop', TENANT);
    await clock.advance(3000);
    expect(ring.report().outdated).toBeUndefined();
  });

  test('a restarted sidecar keeps what was decided, whatever the labels say now', async () => {
    ring.createNamespace('shop', TENANT);
    ring.createNamespace('late');
    for (const name of ['shop', 'late']) await shows(REPLICA_SETS, name);
    pod.kill();
    ring.label('shop', { tenant: null });
    ring.label('late', TENANT);
    pod = await startSidecar();
    expect([await shows(REPLICA_SETS, 'shop'), await shows(REPLICA_SETS, 'late')]).toEqual([true, false]);
    await clock.advance(3000);
    expect(ring.report().outdated).toEqual(['late', 'shop']);
  });
});

describe('with a pool that selects by labels', () => {
  const GOLD = { tier: 'gold' };
  const recordOf = (name: string) => ({ namespace: 'system', name: recordName('ring', name) });
  let gold: RingPod;

  beforeEach(async () => {
    const buckets = new Map(Object.entries({ '': bucketsOf(OWN, OWN), gold: bucketsOf(OTHER, OTHER) }));
    const rules = { spaces: [{ name: 'gold', selector: { matchLabels: GOLD } }] };
    await start({ recordsSince: 1, rules, shares: { buckets, named: new Map() } });
    gold = await startSidecar('gold');
  });

  test('two sidecars that see different labels go by the first record', async () => {
    ring.createNamespace('shop');
    pod.api.isStale = true;
    ring.label('shop', GOLD);
    expect([await shows(REPLICA_SETS, 'shop', gold), await shows(REPLICA_SETS, 'shop')]).toEqual([true, false]);
    const { annotations } = ring.store.get('leases', recordOf('shop')).metadata;
    expect(positionIn(annotations)).toEqual({ space: 'gold', key: 'shop' });
  });

  test('a later label moves nothing by itself', async () => {
    ring.createNamespace('shop');
    await shows(PODS, 'shop', gold);
    ring.label('shop', GOLD);
    await clock.advance(5000);
    expect([await shows(REPLICA_SETS, 'shop'), await shows(REPLICA_SETS, 'shop', gold)]).toEqual([true, false]);
  });

  test("another shard's namespace is left out on the server once it cannot join, and then never does", async () => {
    ring.createNamespace('shop');
    await shows(PODS, 'shop', gold);
    expect(gold.view!.exclusions.terms()).toEqual([]);
    await shows(REPLICA_SETS, 'shop', gold);
    expect(gold.view!.exclusions.terms()).toEqual(['metadata.namespace!=shop']);

    ring.store.delete('namespaces', { name: 'shop' });
    ring.store.delete('leases', recordOf('shop'));
    await clock.advance(1000);
    ring.createNamespace('shop', GOLD);
    await clock.advance(5000);
    expect([await shows(REPLICA_SETS, 'shop', gold), gold.view!.report.outdated]).toEqual([false, ['shop']]);
  });
});
