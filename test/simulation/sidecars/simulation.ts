import type { Hash } from '../../../src/placement/hash-ring';
import { Random } from '../../support/random';
import type { Rule } from './auditor';
import { BY_NAMESPACE, ODD_OWNERS } from './by-object';
import { CHANGES, FAULTS, REBALANCING, TRAFFIC } from './faults';
import { undoneWork, unrest } from './rest';
import { TRIALS } from './trials';
import { DEFAULT_SETTINGS, type Settings, SidecarWorld } from './world';

/** A ring that looks at rest has to stay so for this long. */
const REST_MS = 8000;
const MOST_FAULTS_AT_REQUESTS = 6;
const EVERYTHING = { ...TRAFFIC, ...CHANGES, ...FAULTS, ...TRIALS, ...ODD_OWNERS };

/** One run: a sidecar ring starts, is changed and suffers faults for a while, and must then come to rest. */
export async function simulateSidecars(
  seed: number,
  options: { hash: Hash; settings?: Partial<Settings>; trace?: string[] },
) {
  const random = new Random(seed);
  const drawn = options.settings?.auditsObjects ? byObject(random, drawSettings(random)) : drawSettings(random);
  const world = new SidecarWorld(random, { ...drawn, ...options.settings }, options.hash, options.trace);
  world.log?.(`seed ${seed}: ${JSON.stringify(world.settings)}`);
  // For shards that come one by one, and for one that the traffic leaves idle.
  world.auditor.allowRounds(2 * REBALANCING);
  await world.install();
  await world.clock.advance(world.settings.calmMs);
  await injectFaults(world);
  world.log?.('the faults end');
  await comeToRest(world, 'Convergence', unrest);
  if (world.settings.endsWithoutSharder && world.auditor.violations.length === 0) await goOnWithoutSharder(world);
  return { violations: world.auditor.violations, happened: world.happened };
}

function drawSettings(random: Random): Settings {
  const some = (all: object, share: number) => Object.keys(all).filter(() => random.chance(share));
  return {
    ...DEFAULT_SETTINGS,
    strategy: random.pick([
      'RollingUpdate',
      'RollingUpdate',
      'RollingUpdate',
      'Recreate',
      'Ordered',
      'Parallel',
    ] as const),
    maxSurge: random.pick([1, 1, 3]),
    maxUnavailable: random.pick([0, 0, 1]),
    hasBudget: random.chance(0.3),
    replicas: random.between(1, 3),
    namespaces: random.pick([2, 6, 6]),
    hasOriginal: random.chance(0.25),
    hasSelector: random.chance(0.5),
    hasGroups: random.chance(0.3),
    placement: random.chance(0.8) ? 'Balanced' : 'Hash',
    settleMs: random.pick([0, 1000, 5000, 5000]),
    rejoinMs: random.pick([0, 0, 1000, 20_000]),
    quietMs: random.pick([1000, 2000]),
    leaderLeaseSeconds: random.pick([6, 15]),
    shardLeaseSeconds: random.pick([6, 15]),
    sweepSeconds: random.pick([20, 300]),
    election: random.pick(['before informers', 'after informers', 'none'] as const),
    namesLease: random.chance(0.6),
    listing: random.pick(['whole', 'paged', 'streamed'] as const),
    wantsBookmarks: random.chance(0.8),
    cacheLagMs: random.pick([10, 100, 600]),
    reconcileMs: random.pick([30, 300]),
    startMs: random.pick([1000, 3000]),
    minReadyMs: random.pick([0, 0, 8000]),
    calmMs: random.between(0, 15_000),
    faultsMs: random.pick([15_000, 40_000, 60_000]),
    aim: random.pick([0, 0.1, 0.3]),
    faults: [...some(CHANGES, 0.35), ...some(FAULTS, random.pick([0.05, 0.2, 0.4]))],
    endsWithoutSharder: random.chance(0.15),
    showsElection: random.chance(0.7),
  };
}

function byObject(random: Random, settings: Settings): Settings {
  const odd = Object.keys(ODD_OWNERS).filter(() => random.chance(0.4));
  const faults = [...settings.faults.filter((name) => !BY_NAMESPACE.test(name)), ...odd];
  return { ...settings, hasSelector: false, hasGroups: false, faults };
}

async function injectFaults(world: SidecarWorld): Promise<void> {
  const { auditor, clock, random, settings } = world;
  const strike = (names: readonly string[]) => {
    const name = random.pick(names);
    if (world.isInjectingFaults && name && EVERYTHING[name](world) !== false) world.note(name);
  };
  // The windows that matter are a few milliseconds wide, so chance alone would seldom hit them.
  let budget = MOST_FAULTS_AT_REQUESTS;
  world.requestListeners.add(({ resource, method, name }) => {
    const isDecisive = (resource === 'configmaps' && name !== undefined) || (resource === 'pods' && method !== 'GET');
    if (isDecisive && random.chance(settings.aim) && budget-- > 0)
      clock.after(random.between(0, random.pick([20, 500])), () => strike(settings.faults));
  });

  world.isInjectingFaults = true;
  const endsAt = clock.now() + settings.faultsMs;
  while (clock.now() < endsAt && auditor.violations.length === 0) {
    strike(random.chance(0.4) ? Object.keys(TRAFFIC) : settings.faults);
    await clock.advance(random.between(1, 3000));
    auditor.checkStatus();
  }
  world.isInjectingFaults = false;
}

async function comeToRest(world: SidecarWorld, rule: Rule, problemOf: typeof unrest): Promise<void> {
  const { auditor, clock } = world;
  const startedAt = clock.now();
  for (let restSince = startedAt; clock.now() - restSince < REST_MS && auditor.violations.length === 0;) {
    await clock.advance(2000);
    auditor.checkStatus();
    const problem = problemOf(world);
    if (problem && clock.now() - startedAt > world.settings.recoveryMs) auditor.report(rule, problem);
    if (problem || clock.now() < world.faultsLastUntil) restSince = clock.now();
  }
}

async function goOnWithoutSharder(world: SidecarWorld): Promise<void> {
  world.note('the end of the sharder');
  world.stopSharder();
  world.createNamespace('last');
  world.createApp('last');
  const pod = world.random.pick(world.pods);
  pod.terminate();
  // Its Lease is then left to run out.
  if (world.random.chance(0.5)) {
    world.auditor.podsAreDisturbedFor(0);
    pod.killSidecar();
  }
  await world.clock.advance(world.random.between(0, 10_000));
  world.stock.roll();
  await comeToRest(world, 'No single point', undoneWork);
}
