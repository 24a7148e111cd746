import * as z from 'zod';

/** Each condition of a ring, with the reason it has when True and the reasons it can have when False. */
export const CONDITIONS = {
  Ready: {
    healthy: 'Reconciled',
    faults: [
      'InvalidSpec',
      'UnknownResource',
      'ClusterScopedResource',
      'DiscoveryFailed',
      'MissingPermissions',
      'WebhookNotConfigured',
      'WebhookContested',
      'WebhookUnreachable',
      'LeaseNameClash',
      'MembersUnknown',
      'InternalError',
    ],
  },
  ShardsAvailable: { healthy: 'ShardsAvailable', faults: ['NoShards', 'PoolUnavailable', 'ShardNotAtWork'] },
  Converged: {
    healthy: 'Converged',
    faults: [
      'DrainNotAcknowledged',
      'DrainBlocked',
      'EvictionBlocked',
      'OriginalRunning',
      'RolloutStalled',
      'WaitingForLeader',
      'WriteFailed',
      'Throttled',
      'Moving',
      'Paused',
      'Stopped',
    ],
  },
  /** Only in a sidecar ring that does not observe. */
  ControllerFits: {
    healthy: 'NoMisfitSeen',
    faults: [
      'SettingsDiffer',
      'OtherElection',
      'LockAnswered',
      'CertificateRefused',
      'OwnerNotDeclared',
      'ObjectAdopted',
      'ObjectHidden',
      'OwnersTooDeep',
      'WritesRefused',
      'ResourceNotWatched',
      'ShardNeverWrites',
    ],
  },
  StraysWatched: { healthy: 'Watching', faults: ['WatchForbidden', 'Stopped'] },
  ChainsTogether: { healthy: 'ChainsTogether', faults: ['ChainsSplit'] },
  HandoversAllowed: { healthy: 'NotPaused', faults: ['Paused'] },
} as const;

export type ConditionType = keyof typeof CONDITIONS;

/** Why a condition is False. */
export interface Fault<T extends ConditionType = ConditionType> {
  readonly reason: (typeof CONDITIONS)[T]['faults'][number];
  readonly message: string;
}

export const condition = z.object({
  type: z.string().max(316),
  status: z.enum(['True', 'False', 'Unknown']),
  reason: z.string().max(1024),
  message: z.string().max(32768),
  lastTransitionTime: z.string().meta({ format: 'date-time' }),
  observedGeneration: z.int().optional(),
});

export type Condition = z.infer<typeof condition>;
