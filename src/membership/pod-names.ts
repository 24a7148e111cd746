/** What a shard's name says of its workload. In a label ring that is a pod's name, and the sharder may not read pods. */
import type { Pool } from '../api/ring/pools';

/** Kubernetes makes hashes and random suffixes of these. A name that is cut to 63 characters loses its last "-". */
const GENERATED = '[bcdfghjklmnpqrstvwxz24-9]';
const DEPLOYMENT_POD = new RegExp(`^(.+)-(${GENERATED}{1,10})-${GENERATED}{5}$`);
const CUT_DEPLOYMENT_POD = new RegExp(`^(?=.{63}$)(.+)-(${GENERATED}{1,10})${GENERATED}{5}$`);
const STATEFUL_SET_POD = /^(.+)-\d+$/;

/** Undefined unless the name is `<deployment>-<hash of the template>-<suffix>`. */
export function deploymentOf(pod: string): { readonly name: string; readonly template: string } | undefined {
  const [, name, template] = DEPLOYMENT_POD.exec(pod) ?? CUT_DEPLOYMENT_POD.exec(pod) ?? [];
  return name && template ? { name, template } : undefined;
}

/** Whether some of these pods are of one Deployment, but of different templates. */
export function isRollingUpdate(pods: readonly string[]): boolean {
  const templates = new Map<string, string>();
  for (const { name, template } of pods.flatMap((pod) => deploymentOf(pod) ?? [])) {
    if ((templates.get(name) ?? template) !== template) return true;
    templates.set(name, template);
  }
  return false;
}

/** The Deployment or StatefulSet that a pod is named after. The whole name counts: `web` does not own `web-canary-0`. */
export const workloadOf = (pod: string): string | undefined =>
  deploymentOf(pod)?.name ?? STATEFUL_SET_POD.exec(pod)?.[1];

/** Whether both are of one StatefulSet, or of one Deployment and the same template. */
export const areSiblings = (a: string, b: string): boolean =>
  workloadOf(a) !== undefined && workloadOf(a) === workloadOf(b) && !isRollingUpdate([a, b]);

/** Undefined for a shard of the default pool. */
export function poolOfShard(pools: readonly Pool[], shard: string): string | undefined {
  const workload = pools.length > 0 ? workloadOf(shard) : undefined;
  return pools.find(({ name }) => name === workload)?.name;
}
