import type { Call } from '../cluster/routes';
import { refusal } from '../cluster/store';
import type { Pod } from './pod';
import type { SidecarWorld } from './world';

/** The Eviction API, and the deletion of a pod, which no budget hinders. */
export function evict(world: SidecarWorld, { name, method, query, body }: Call): object {
  const pod = world.pods.find((candidate) => candidate.name === name);
  if (!pod) throw refusal(404, 'NotFound');
  if (pod.uid !== ((body.deleteOptions ?? body).preconditions?.uid ?? pod.uid)) throw refusal(409, 'Conflict');
  if (pod.isTerminating) return {};
  if (method !== 'DELETE' && !pod.isPending && !budgetAllows(world, pod)) {
    world.note('eviction refused');
    throw refusal(429, 'TooManyRequests');
  }
  if (query.dryRun) return {};
  world.note(method === 'DELETE' ? 'deletion despite a budget' : 'eviction');
  world.auditor.onEviction(pod);
  pod.terminate();
  return {};
}

function budgetAllows({ clock, settings, protectedUntil }: SidecarWorld, pod: Pod): boolean {
  const { pods, replicas } = pod.workload;
  const left = pods.filter((other) => other !== pod && other.isReady).length;
  return clock.now() >= protectedUntil && (!settings.hasBudget || left >= replicas - 1);
}
