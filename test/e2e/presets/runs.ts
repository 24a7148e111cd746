/** Work for a controller that runs pods to their end: runs of two steps, one after the other. */
import { type Resource, keyOf } from '../../../src/kube/resource';
import { eventually } from '../../support/eventually';
import { pods } from '../../support/resources';
import type { Workload } from '../support/ring-life';
import { cluster } from '../support/suite';
import { setPodState } from './operator';

export interface Runs {
  readonly resource: Resource<any>;
  readonly spec: object;
  /** On a pod, the name of its run. */
  readonly label: string;
  readonly outcomeOf: (run: any) => 'Succeeded' | 'Failed' | undefined;
  /** What the pod itself would write as it ends. */
  readonly onEnd?: (pod: any) => Promise<unknown>;
}

/** @param namespaces - one run is started in each, and a namespace may come several times */
export function runsIn(namespaces: readonly string[], runs: Runs): Pick<Workload, 'work' | 'begin'> {
  const { resource, spec, label, outcomeOf, onEnd } = runs;
  /** By run, the uid of every pod that it has had. */
  const podsSeen = new Map<string, Set<string>>();

  async function start(): Promise<string[]> {
    const refs = namespaces.map((namespace, index) => ({ namespace, name: `run-${podsSeen.size + index}` }));
    for (const ref of refs) podsSeen.set(keyOf(ref), new Set());
    for (const metadata of refs) await cluster.client.create(resource, { metadata, spec });
    return refs.map(keyOf);
  }

  async function podsOf(keys: readonly string[]): Promise<any[]> {
    const all = await cluster.client.list(pods, { labelSelector: label });
    const runOf = ({ metadata }) => `${metadata.namespace}/${metadata.labels[label]}`;
    for (const pod of all) podsSeen.get(runOf(pod))!.add(pod.metadata.uid);
    return all.filter((pod) => keys.includes(runOf(pod)));
  }

  async function end(keys: readonly string[]): Promise<void> {
    const outcomes = await eventually(async () => {
      for (const pod of (await podsOf(keys)).filter(({ status }) => status.phase !== 'Succeeded')) {
        await onEnd?.(pod);
        await setPodState(pod, 'Succeeded');
      }
      const own = (await cluster.client.list(resource)).filter(({ metadata }) => keys.includes(keyOf(metadata)));
      expect(own.filter((run) => !outcomeOf(run)).map(({ status }) => status)).toHaveLength(0);
      return own;
    }, 180_000);
    expect(outcomes.filter((run) => outcomeOf(run) === 'Failed').map(({ status }) => status)).toHaveLength(0);
    await podsOf(keys);
    expect(keys.map((key) => podsSeen.get(key)!.size)).toEqual(keys.map(() => 2));
  }

  return {
    work: () => start().then(end),
    async begin() {
      const keys = await start();
      await eventually(async () => expect(await podsOf(keys)).toHaveLength(keys.length));
      for (const pod of await podsOf(keys)) await setPodState(pod, 'Running');
      return () => end(keys);
    },
  };
}
