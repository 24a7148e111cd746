import type { Pod } from '../../src/kube/pods';
import { ControllerHealth, type ElectionFacts } from '../../src/sidecar/health';
import { VirtualClock } from '../support/virtual-clock';

const PLAIN: ElectionFacts = { elects: false, leadsForSeconds: undefined, hasLapsed: false, mayLead: true };
const CANDIDATE = { ...PLAIN, elects: true };
const LEADER = { ...CANDIDATE, leadsForSeconds: 15 };

let clock: VirtualClock;
let health: ControllerHealth;
beforeEach(() => {
  clock = new VirtualClock();
  health = new ControllerHealth(clock);
  health.onConnections(1);
  setContainer(0);
});

function setContainer(restartCount: number, ready = true): void {
  const containerStatuses = [{ name: 'manager', ready, restartCount, state: { running: {} } }];
  health.onPod({ status: { containerStatuses } } as unknown as Pod, 'manager');
}

function stateAfter(seconds: number, election = PLAIN) {
  for (let second = 0; second < seconds; second++) {
    clock.skip(1000);
    health.update(1000, election);
  }
  return health.state;
}

test('a controller is at work once it has watched a main resource for a while, with its container ready', () => {
  expect(stateAfter(5)).toBe('NotCalling');
  health.onRequest();
  expect(stateAfter(5)).toBe('NotWatching');
  health.onRead();
  expect([stateAfter(1), stateAfter(2), stateAfter(600)]).toEqual(['Starting', 'AtWork', 'AtWork']);
  setContainer(0, false);
  expect(stateAfter(1)).toBe('Starting');
});

test('one that is not ready and makes no request is starting for half a minute', () => {
  setContainer(0, false);
  expect([stateAfter(29), stateAfter(1)]).toEqual(['Starting', 'NotCalling']);
});

test('it has 90 s to watch or list again', () => {
  const end = health.onRead();
  end();
  expect([stateAfter(89), stateAfter(1)]).toEqual(['AtWork', 'NotWatching']);
});

test('one that elects is at work only while it leads', () => {
  health.onRead();
  expect(stateAfter(5, CANDIDATE)).toBe('NotElecting');
  health.onElectionRequest();
  const states = [CANDIDATE, LEADER, { ...LEADER, mayLead: false }].map((election) => stateAfter(3, election));
  expect(states).toEqual(['StandingBy', 'AtWork', 'StandingBy']);
});

test('a leader that stops renewing is unresponsive for good, and a frozen sidecar does not count', () => {
  health.onRead();
  clock.skip(600_000);
  expect([stateAfter(15, LEADER), stateAfter(1, LEADER)]).toEqual(['AtWork', 'Unresponsive']);
  health.onElectionRequest();
  expect(stateAfter(5, LEADER)).toBe('Unresponsive');
});

test('two crashes are a loop, and each doubles how long the controller has to stay up', () => {
  health.onRead();
  setContainer(1);
  expect([stateAfter(3), stateAfter(1)]).toEqual(['Starting', 'AtWork']);
  setContainer(2);
  expect([stateAfter(7), stateAfter(1)]).toEqual(['Crashing', 'AtWork']);
});

test('a crash is forgotten after ten minutes', () => {
  setContainer(1);
  stateAfter(600);
  setContainer(2, false);
  expect(stateAfter(1)).toBe('Starting');
});

test("exits after the shard's Lease has lapsed are no crashes", () => {
  health.excuse();
  for (const restarts of [1, 2, 3]) setContainer(restarts, false);
  expect(stateAfter(1)).toBe('Starting');
});
