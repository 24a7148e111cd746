import pMap from 'p-map';
import type { LocalPod } from '../../../test/cluster/pod';
import { SHARD_NAMESPACE } from '../../../test/support/stack';
import type { Rig } from '../rig';
import type { Shown } from './watcher';
import { shownTo } from './watchers';

export interface Pauses {
  /** One for each time that a namespace was without a controller. */
  readonly seconds: number[];
  readonly endedPods: number;
}

/** Undefined for a pod that ended before its controller had started. */
async function lastShownTo(pod: LocalPod): Promise<Shown | undefined> {
  if (!pod.terminating) return shownTo(pod);
  await pod.ended;
  const line = pod.log.split('\n').findLast((one) => one.startsWith('{'));
  return line === undefined ? undefined : JSON.parse(line);
}

/**
 * A namespace is served from when a working controller has its objects, until that pod's SIGTERM.
 * @param change - resolves when every namespace is served again
 */
export async function pausesDuring(rig: Rig, namespaces: string[], change: () => Promise<unknown>): Promise<Pauses> {
  const ended = new Set(rig.cluster.allPods.filter(({ terminating }) => terminating));
  await change();
  const pods = rig.cluster.allPods.filter((pod) => pod.namespace === SHARD_NAMESPACE && !ended.has(pod));
  const lives = await pMap(pods, async (pod) => ({ shown: await lastShownTo(pod), until: pod.terminatedAt }));
  const seconds = namespaces.flatMap((namespace) => {
    const served = lives
      .map(({ shown, until }) => {
        const since = Math.max(shown?.lastAddedIn[namespace] ?? Infinity, shown?.workingSince ?? Infinity);
        return { since, until };
      })
      .filter(({ since, until }) => since < until)
      .sort((a, b) => a.since - b.since);
    return served.slice(1).map(({ since }, index) => (since - served[index].until) / 1000);
  });
  return { seconds, endedPods: pods.filter(({ terminating }) => terminating).length };
}
