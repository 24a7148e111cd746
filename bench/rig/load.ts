import { setTimeout as sleep } from 'node:timers/promises';
import type { KubeClient } from '../../src/kube/client';
import { type ObjectRef, secrets } from '../../src/kube/resource';
import { Random } from '../../test/support/random';

/** The same order in every run. */
export function shuffled<T>(things: readonly T[]): T[] {
  const random = new Random(1);
  return things
    .map((thing) => ({ thing, rank: random.next() }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ thing }) => thing);
}

/** Starts calls at an even pace, however long they take. Resolves with their results. */
export async function atPace<T>(
  perSecond: number,
  goesOn: (started: number) => boolean,
  call: (index: number) => Promise<T>,
): Promise<T[]> {
  const calls: Promise<T>[] = [];
  const startedAt = performance.now();
  while (goesOn(calls.length)) {
    const result = call(calls.length);
    // A failure is thrown at the end.
    result.catch(() => undefined);
    calls.push(result);
    await sleep(Math.max(0, startedAt + (calls.length * 1000) / perSecond - performance.now()));
  }
  return Promise.all(calls);
}

let revision = 0;

/** One write, which causes one reconcile. */
export async function update(client: KubeClient, secret: ObjectRef): Promise<void> {
  await client.patch(secrets, secret, { stringData: { revision: `${revision++}` } });
}

export async function millisecondsOf(work: () => unknown): Promise<number> {
  const startedAt = performance.now();
  await work();
  return performance.now() - startedAt;
}
