import { needsListsInOrder, nextStep } from '../../../src/sharder/namespaces/step';

const on = (shard?: string) => ({ shard, draining: false });
const leaving = (shard?: string) => ({ shard, draining: true });

const kind =
  (name, generation, main) =>
  (labels, uid = name) => ({ uid, resource: { main, generation }, ...labels });
const app = kind('app', 0, true);
const secret = kind('secret', 1, true);
const configMap = kind('configMap', 2, false);
const chain = (labels) => [app(labels), secret(labels), configMap(labels)];

/** A pass that takes no time over a namespace on `old` that is wanted on `new`. Shards are ready unless said otherwise. */
function pass({ now = 0, standings = {}, ...view }: any, memory?) {
  const defaults = { record: on('old'), objects: [], target: 'new', frozen: false, wroteAt: undefined };
  const timing = { now, readStartedAt: now, quietMs: 2000, drainTimeoutMs: 60_000 };
  return nextStep({ ...defaults, ...timing, standingOf: (shard) => standings[shard] ?? 'ready', ...view }, memory);
}

/** The last of several passes over the same state. */
const passesAt = (times: number[], view, memory?) =>
  times.reduce((step, now) => pass({ ...view, now }, step.memory), { memory } as any);

const writesOf = ({ writes }) =>
  writes.map(({ kind, record, objects, shard }) => {
    if (kind === 'record') return `${record.draining ? 'flag' : 'record'} ${record.shard}`;
    const uids = objects.map(({ uid }) => uid).join(' ');
    return kind === 'drain' ? `drain ${uids}` : `label ${uids} ${shard}`;
  });

const allTo = (shard) => [`record ${shard}`, ...['configMap', 'secret', 'app'].map((uid) => `label ${uid} ${shard}`)];

const inTransit = { record: leaving('old') };
const drained = { ...inTransit, objects: [app(on()), secret(on()), configMap(on('old'))] };

describe('a handover', () => {
  test('flags the Namespace, drains the top generation, and lists again at once', () => {
    const step = pass({ objects: chain(on('old')) });
    expect(writesOf(step)).toEqual(['flag old', 'drain app']);
    expect(step.lookAgainMs).toBe(0);
  });

  test('does not start towards a shard that is not ready', () => {
    expect(pass({ objects: chain(on('old')), standings: { new: 'unsure' } }).writes).toEqual([]);
  });

  test('is needed for a shard that may still be working', () => {
    expect(writesOf(pass({ objects: chain(on('old')), standings: { old: 'unsure' } }))).toEqual([
      'flag old',
      'drain app',
    ]);
  });

  test('is needed off a dead shard when another live one holds a main object', () => {
    const standings = { old: 'dead' };
    expect(writesOf(pass({ objects: [app(on('third'))], standings }))).toEqual(['flag old', 'drain app']);
    expect(writesOf(pass({ objects: [configMap(on('third'))], standings }))[0]).toBe('record new');
  });

  test('drains a generation only when all of the one above is acked', () => {
    const drains = (...objects) => writesOf(pass({ ...inTransit, objects }));
    expect(drains(...chain(on('old')))).toEqual(['drain app']);
    expect(drains(app(on()), app(leaving('old'), 'slow'), secret(on('old')))).toEqual([]);
    expect(drains(app(on()), secret(on('old')), configMap(on('old')))).toEqual(['drain secret']);
  });

  test('records the target and clears the flag in one write, then labels the deepest generation first', () => {
    expect(writesOf(passesAt([0, 1000, 2000], drained))).toEqual(allTo('new'));
  });

  test('goes back at once when it is no longer wanted', () => {
    const objects = [app(on()), secret(leaving('old')), configMap(on('old'))];
    const step = pass({ ...inTransit, objects, target: undefined });
    expect(writesOf(step)).toEqual(['record old', 'label secret old', 'label app old']);
  });
});

describe('the quiet period', () => {
  test('lasts until a list that began after it', () => {
    const { memory } = passesAt([0, 1000], drained);
    expect(pass({ ...drained, readStartedAt: 1999, now: 2500 }, memory)).toMatchObject({ writes: [], lookAgainMs: 0 });
    expect(writesOf(pass({ ...drained, now: 2000 }, memory))).toEqual(allTo('new'));
  });

  test('has a look halfway, and a whole half after it, to catch a late object before it is deleted', () => {
    expect(pass(drained).lookAgainMs).toBe(1000);
    expect(passesAt([0, 5000], drained)).toMatchObject({ writes: [], lookAgainMs: 1000 });
  });

  test('starts again after a late object is drained', () => {
    const late = pass({ ...inTransit, objects: [app(on('old'))], now: 2000 }, passesAt([0, 1000], drained).memory);
    expect(writesOf(late)).toEqual(['drain app']);
    expect(passesAt([2100, 3100], drained, late.memory).writes).toEqual([]);
  });

  test('starts again for another target', () => {
    const { memory } = passesAt([0, 1000], drained);
    expect(pass({ ...drained, target: 'third', now: 2000 }, memory).writes).toEqual([]);
  });

  test('starts again when a shard that died undrained has returned', () => {
    const { memory } = passesAt([0, 1000], { ...inTransit, objects: [app(on('old'))], standings: { old: 'dead' } });
    expect(pass({ ...inTransit, now: 2000 }, memory).writes).toEqual([]);
  });

  test('starts again in a sharder that has lost its memory', () => {
    expect(pass({ ...drained, now: 1_000_000 })).toMatchObject({ writes: [], lookAgainMs: 1000 });
  });

  test('holds the Lease of a shard that died in mid-drain', () => {
    const step = pass({ ...inTransit, objects: chain(on('old')), standings: { old: 'dead' } });
    expect(step).toMatchObject({ fences: ['old'], writes: [] });
  });
});

describe('a drain that is not acked', () => {
  const stuck = { ...inTransit, objects: [app(on()), secret(leaving('old'))] };
  const backHome = { objects: chain(on('old')) };

  test('is waited for until the timeout', () => {
    expect(passesAt([0, 59_999], stuck)).toMatchObject({ writes: [], stuck: undefined });
  });

  test('then goes back without waiting for an ack, and names the object', () => {
    const step = passesAt([0, 60_000], stuck);
    expect(writesOf(step)).toEqual(['record old', 'label secret old', 'label app old']);
    expect(step.stuck.uid).toBe('secret');
  });

  test('gets the whole timeout again whenever another object is acked', () => {
    const { memory } = pass({ ...stuck, objects: [...stuck.objects, secret(leaving('old'), 'slow')] });
    expect(passesAt([50_000, 100_000], stuck, memory).writes).toEqual([]);
  });

  test('is tried again after a pause that doubles', () => {
    const first = passesAt([0, 60_000], stuck).memory;
    expect(pass({ ...backHome, now: 119_000 }, first)).toMatchObject({ writes: [], lookAgainMs: 1000 });
    const retry = pass({ ...backHome, now: 120_000 }, first);
    expect(writesOf(retry)).toEqual(['flag old', 'drain app']);

    const second = passesAt([120_000, 180_000], stuck, retry.memory).memory;
    expect(pass({ ...backHome, now: 180_000 }, second).lookAgainMs).toBe(120_000);
  });

  test('is left behind when the recorded shard is dead', () => {
    const view = { ...inTransit, objects: [app(leaving('third')), secret(on('old'))], standings: { old: 'dead' } };
    expect(writesOf(passesAt([0, 60_000, 61_000, 62_000], view))).toEqual(['record new', 'label secret new']);
  });
});

describe('a failover', () => {
  const halfMoved = { record: on('new'), objects: [app(on('old')), secret(on('new'))] };

  test("takes the dead shard's Lease, and waits for nothing", () => {
    const step = pass({ objects: chain(on('old')), standings: { old: 'dead' } });
    expect(step.fences).toEqual(['old']);
    expect(writesOf(step)).toEqual(allTo('new'));
  });

  test('takes no Lease without a ready target', () => {
    const standings = { old: 'dead', new: 'unsure' };
    const nothing = { fences: [], writes: [] };
    expect(pass({ objects: chain(on('old')), standings })).toMatchObject(nothing);
    expect(pass({ ...halfMoved, standings })).toMatchObject(nothing);
  });

  test('is finished while the Lease is held, even if its target has died', () => {
    const step = pass({ ...halfMoved, target: undefined, standings: { old: 'taken', new: 'dead' } });
    expect(step.fences).toEqual(['old']);
    expect(writesOf(step)).toEqual(['label app new']);
  });

  test('is finished before the next handover', () => {
    expect(writesOf(pass({ ...halfMoved, target: 'third', standings: { old: 'taken' } }))).toEqual(['label app new']);
  });

  test('calls the next handover off for an object that landed late on the dead shard', () => {
    const step = pass({ ...halfMoved, record: leaving('new'), target: 'third', standings: { old: 'taken' } });
    expect(step.fences).toEqual(['old']);
    expect(writesOf(step)).toEqual(['record new', 'label app new']);
  });

  test('looks again while it holds a Lease and has no target, as its write of the record may yet land', () => {
    const homeless = { objects: chain(on('old')), target: undefined };
    expect(pass({ ...homeless, standings: { old: 'taken' } }).lookAgainMs).toBe(1000);
    expect(pass({ ...homeless, standings: { old: 'dead' } }).lookAgainMs).toBeUndefined();
  });

  test('keeps looking at a flagged namespace that has nowhere to go, and unflags it when its shard returns', () => {
    const flagged = { ...inTransit, target: undefined };
    expect(pass({ ...flagged, standings: { old: 'dead' } })).toMatchObject({ writes: [], lookAgainMs: 1000 });
    expect(writesOf(pass(flagged))).toEqual(['record old']);
  });
});

describe('a namespace that stays', () => {
  const staying = { record: on('new'), target: undefined };

  test('needs nothing when all is in place', () => {
    const step = pass({ ...staying, objects: chain(on('new')) });
    expect(step).toMatchObject({ fences: [], writes: [], lookAgainMs: undefined });
  });

  test("has a live shard's main strays drained, and the rest labelled, without a pause", () => {
    const objects = [app(on('third'), 'stray'), app(on()), configMap(on('third'))];
    expect(writesOf(pass({ ...staying, objects }))).toEqual(['drain stray', 'label configMap new', 'label app new']);
  });

  test('reports a stray that is never acked, and does not force it', () => {
    const step = passesAt([0, 60_000], { ...staying, objects: [app(leaving('third'))] });
    expect(step).toMatchObject({ writes: [], stuck: { uid: 'app' } });
  });

  test('has leftover drain labels cleared', () => {
    expect(writesOf(pass({ ...staying, objects: [app(leaving('new'))] }))).toEqual(['label app new']);
  });

  test('gets children before their owners, also from a dead shard whose Lease may not be taken', () => {
    const step = pass({ ...staying, objects: drained.objects, standings: { old: 'dead', new: 'unsure' } });
    expect(step.fences).toEqual([]);
    expect(writesOf(step)).toEqual(allTo('new').slice(1));
  });

  test('is looked at again 2 s after a write', () => {
    expect(pass({ ...staying, objects: [app(on())] }).lookAgainMs).toBe(2000);
    expect(pass({ ...staying, wroteAt: 0, now: 500 }).lookAgainMs).toBe(1500);
    expect(pass({ ...staying, wroteAt: 0, now: 2000 }).lookAgainMs).toBeUndefined();
  });

  test('is looked at once more if late writes may take longer than that', () => {
    expect(pass({ ...staying, wroteAt: 0, now: 2000, quietMs: 5000 }).lookAgainMs).toBe(3000);
  });
});

describe('a namespace without a record', () => {
  const unplaced = { record: on() };

  test('is placed at once on a first install', () => {
    expect(writesOf(pass({ ...unplaced, objects: chain(on()) }))).toEqual(allTo('new'));
  });

  test('adopts the live shard that holds its objects', () => {
    expect(writesOf(pass({ ...unplaced, objects: chain(on('old')) }))).toEqual(['record old']);
  });

  test('is handed over if it is spread over shards, as after a switch of key', () => {
    const objects = [app(on('old')), secret(on('third'))];
    expect(pass({ ...unplaced, objects }).writes[0]).toEqual({ kind: 'record', record: leaving() });
    expect(writesOf(pass({ record: leaving(), objects }))).toEqual(['drain app']);
  });
});

test('while names clash, nothing is taken from anybody, but new objects are labelled', () => {
  const objects = [app(on('third')), secret(on('gone')), configMap(on())];
  const step = pass({ objects, frozen: true, standings: { gone: 'dead' } });
  expect(step.fences).toEqual([]);
  expect(writesOf(step)).toEqual(['label configMap old']);
});

test('generations are listed in order wherever a parent may just have been released', () => {
  expect(needsListsInOrder(on('old'), [...chain(on('old')), app(leaving('other')), configMap(on())])).toBe(false);
  expect(needsListsInOrder(on('old'), [app(on())])).toBe(true);
  expect([needsListsInOrder(leaving('old')), needsListsInOrder(on())]).toEqual([true, true]);
});
