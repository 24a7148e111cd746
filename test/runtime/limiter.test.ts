import { Limiter } from '../../src/runtime/limiter';
import { VirtualClock } from '../support/virtual-clock';

const clock = new VirtualClock();
const turn = (priority = 0, since = 0) => ({ priority, since });

/** Tasks that take 10 ms, with a record of how they overlapped. */
function workload() {
  const seen = { started: [] as unknown[], running: 0, peak: 0 };
  async function work(name: unknown) {
    seen.started.push(name);
    seen.peak = Math.max(seen.peak, ++seen.running);
    await clock.sleep(10);
    seen.running--;
  }
  return { seen, work };
}

const finished = async <T>(promise: Promise<T>) => (await Promise.all([promise, clock.advance(1000)]))[0];
const numbers = (length: number) => Array.from({ length }, (_, i) => i);

describe('Limiter', () => {
  test('uses its whole limit and no more, burst after burst', async () => {
    const limiter = new Limiter(3);
    for (const { seen, work } of [workload(), workload()]) {
      await finished(Promise.all(numbers(10).map((i) => limiter.schedule(turn(), () => work(i)))));
      expect(seen).toEqual({ started: numbers(10), running: 0, peak: 3 });
    }
  });

  test('starts waiting tasks by priority, then in order', async () => {
    const limiter = new Limiter(1);
    const { seen, work } = workload();
    const priorities = Object.entries({ first: 5, low: 5, urgent: 0, lower: 5, soon: 2 });
    await finished(
      Promise.all(priorities.map(([name, priority]) => limiter.schedule(turn(priority), () => work(name)))),
    );
    expect(seen.started).toEqual(['first', 'urgent', 'soon', 'low', 'lower']);
  });

  test('within a priority, lets the tasks of an older job pass those of a younger one', async () => {
    const limiter = new Limiter(1);
    const { seen, work } = workload();
    const ages = Object.entries({ first: 9, young: 9, old: 1, 'young too': 9, 'old too': 1 });
    const all = Promise.all(ages.map(([name, since]) => limiter.schedule(turn(0, since), () => work(name))));
    expect(limiter.isBackedUp).toBe(true);
    await finished(all);
    expect([seen.started, limiter.isBackedUp]).toEqual([['first', 'old', 'old too', 'young', 'young too'], false]);
  });

  test("passes a failed task's place on", async () => {
    const limiter = new Limiter(1);
    const results = await Promise.allSettled([
      limiter.schedule(turn(), () => Promise.reject('no')),
      limiter.schedule(turn(), async () => 'yes'),
    ]);
    expect(results).toMatchObject([{ reason: 'no' }, { value: 'yes' }]);
  });
});
