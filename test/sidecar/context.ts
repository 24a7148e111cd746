import { type SidecarConfigFile, sidecarConfig } from '../../src/api/config/sidecar';
import { SIDECAR_METRICS } from '../../src/api/metrics';
import type { KubeClient } from '../../src/kube/client';
import type { Clock } from '../../src/runtime/clock';
import type { Logger } from '../../src/runtime/log';
import { createMetrics } from '../../src/runtime/metrics';
import type { Context } from '../../src/sidecar/context';

export const REPLICA_SETS = 'replicasets.apps';
export const PODS = 'pods';

/** For a pod of a ring in which ReplicaSets own Pods. `logged` gets every line. */
export function sidecarContext(
  clock: Clock,
  client: KubeClient,
  config: Partial<SidecarConfigFile> = {},
  pod = { name: 'first', uid: 'uid' },
): Context & { logged: string[] } {
  const resources = [{ group: 'apps', resource: 'replicasets', controlledResources: [{ group: '', resource: PODS }] }];
  const identity = { ring: 'ring', podName: pod.name, namespace: 'system', podUid: pod.uid };
  const logged: string[] = [];
  const write = (fields: object, message: string) => void logged.push(`${message} ${JSON.stringify(fields)}`);
  const log: Logger = { debug: write, info: write, warn: write, error: write, child: () => log };
  const parsed = sidecarConfig.parse({ version: 2, resources, sidecar: {}, container: 'manager', ...config });
  return { settings: { ...parsed, ...identity }, client, clock, log, logged, metrics: createMetrics(SIDECAR_METRICS) };
}
