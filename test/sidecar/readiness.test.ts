import { type ReadinessFacts, isReady } from '../../src/sidecar/readiness';

const AT_WORK: ReadinessFacts = {
  controller: 'AtWork',
  holdsShard: true,
  isOriginalLeading: false,
  takingOverMs: undefined,
  askedToYieldMs: undefined,
  minReadyMs: 0,
};

test.each<[string, Partial<ReadinessFacts>, boolean]>([
  ['is at work', {}, true],
  ['has lost its Lease', { holdsShard: false }, false],
  ['holds its shard and watches nothing', { controller: 'NotWatching' }, false],
  ['holds its shard and does not lead', { controller: 'StandingBy' }, false],
  ['waits for an unsharded leader', { controller: 'StandingBy', isOriginalLeading: true }, true],
  ['has not asked to lead beside an unsharded leader', { controller: 'NotElecting', isOriginalLeading: true }, false],
  ['follows a ready pod', { controller: 'StandingBy', holdsShard: false }, false],
  ['follows a pod that has turned unready', { controller: 'StandingBy', holdsShard: false, takingOverMs: 0 }, true],
  ['crashes as it takes over', { controller: 'Crashing', takingOverMs: 0 }, false],
  ['has just taken over', { controller: 'Starting', takingOverMs: 59_000 }, true],
  ['took over a minute ago and is not at work', { controller: 'NotWatching', takingOverMs: 60_000 }, false],
  ['was just asked to make way', { askedToYieldMs: 0 }, false],
  ['made way and was not deleted', { askedToYieldMs: 15_000 }, true],
  ["makes way for the follower's minReadySeconds too", { askedToYieldMs: 24_000, minReadyMs: 10_000 }, false],
  ['tries again to make way', { askedToYieldMs: 45_000 }, false],
])('whether a pod is ready that %s', (_, facts, ready) => {
  expect(isReady({ ...AT_WORK, ...facts })).toBe(ready);
});
