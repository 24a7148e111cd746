import { SIDECAR_METRICS } from '../../src/api/metrics';
import { sidecarConfig } from '../../src/api/config/sidecar';
import type { KubeClient } from '../../src/kube/client';
import type { Clock } from '../../src/runtime/clock';
import type { Logger } from '../../src/runtime/log';
import { createMetrics } from '../../src/runtime/metrics';
import type { Context } from '../../src/sidecar/context';

export const REPLICA_SETS = 'replicasets.apps';
export const PODS = 'pods';

/** For shard `a` of a ring in which ReplicaSets own Pods. `logged` gets every line. */
export function sidecarContext(clock: Clock, client?: KubeClient, config: object = {}): Context & { logged: string[] } {
  const resources = [{ group: 'apps', resource: 'replicasets', controlledResources: [{ group: '', resource: PODS }] }];
  const identity = { ring: 'ring', shard: 'a', namespace: 'system', podUid: 'uid-a' };
  const logged: string[] = [];
  const write = (fields: object, message: string) => void logged.push(`${message} ${JSON.stringify(fields)}`);
  const log: Logger = { debug: write, info: write, warn: write, error: write, child: () => log };
  const settings = { ...sidecarConfig.parse({ version: 1, resources, sidecar: {}, ...config }), ...identity };
  return { settings, client: client!, clock, log, logged, metrics: createMetrics(SIDECAR_METRICS) };
}
