/** What a sidecar is told by its pod's environment. */
import * as z from 'zod';
import { SHARD_ENV } from '../api/labels';
import { dnsLabel, ringName, shardName } from '../api/names';
import { SIDECAR_ENV, type SidecarConfig, sidecarConfig } from '../api/config/sidecar';
import { validate } from '../api/validation';
import { parseJson } from '../kube/errors';

export interface Settings extends SidecarConfig {
  readonly ring: string;
  readonly podName: string;
  /** The pod's namespace, where the map and the shards' Leases are. */
  readonly namespace: string;
  readonly podUid: string;
}

export function readSettings(env: NodeJS.ProcessEnv): Settings {
  const read = <T>(name: string, schema: z.ZodType<T>) => validate(schema, env[name], name);
  const config = parseJson(read(SIDECAR_ENV.config, z.string()), SIDECAR_ENV.config);
  return {
    ...validate(sidecarConfig, config, SIDECAR_ENV.config),
    ring: read(SHARD_ENV.ring, ringName),
    podName: read(SHARD_ENV.name, shardName),
    namespace: read(SHARD_ENV.leaseNamespace, dnsLabel),
    podUid: read(SIDECAR_ENV.podUid, z.string().min(1)),
  };
}

/** In its own namespace, every replica watches these for its settings. */
export const CONFIGURATION = ['configmaps', 'secrets'];
