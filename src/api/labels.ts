/** Names on the wire. Controllers written for the reference sharder depend on every one of them. */

export const DOMAIN = 'alpha.sharding.timebertt.dev';

/** On a Lease: the ring that its holder is a shard of. */
export const RING_LABEL = `${DOMAIN}/controllerring`;
/** On a Lease: its state, as the sharder last judged it. */
export const STATE_LABEL = `${DOMAIN}/state`;
/** The holder of a shard's Lease while the sharder has taken it. */
export const SHARDER_HOLDER = 'shardlease-controller';
/** The Lease that the sharder's replicas elect their leader with. */
export const LEADER_LEASE = 'sharder';
/** On that Lease: the resource version that a cache of Namespaces has to reach, to be current. */
export const WATERMARK_ANNOTATION = `${DOMAIN}/seal`;
/** On a shard's Lease in a sidecar ring: the sidecar's report, in JSON. */
export const SIDECAR_REPORT_ANNOTATION = `${DOMAIN}/sidecar`;
/** On a shard's Lease: the work that it has done in each namespace, in JSON. */
export const LOAD_ANNOTATION = `${DOMAIN}/load`;
/** On a shard's Lease: it gets no more namespaces. With the value `drain` it also gives up those that it has. */
export const CORDON_ANNOTATION = `${DOMAIN}/cordon`;
/** On a ring: no handover starts. shardctl gives it the time as its value. */
export const PAUSED_ANNOTATION = `${DOMAIN}/paused`;
/** Kubernetes puts each Namespace's name in this label. */
export const NAMESPACE_NAME_LABEL = 'kubernetes.io/metadata.name';

export const shardLabel = (ring: string): string => `shard.${DOMAIN}/${ring}`;
export const drainLabel = (ring: string): string => `drain.${DOMAIN}/${ring}`;
/** On a Namespace: the shard that it should be on. */
export const pinAnnotation = (ring: string): string => `pin.${DOMAIN}/${ring}`;
/** On a Namespace: its weight, in place of the number of its main objects. */
export const weightAnnotation = (ring: string): string => `weight.${DOMAIN}/${ring}`;
export const isOurKey = (key: string): boolean => key.includes(`.${DOMAIN}/`);
export const webhookConfigurationName = (ring: string): string => `controllerring-${ring}`;

export type Labels = Readonly<Record<string, string>>;

/** What the cordon annotation of a shard's Lease says. */
export type Cordon = 'Cordoned' | 'Draining';
export const CORDON_VALUES: Record<Cordon, string> = { Cordoned: 'true', Draining: 'drain' };

export function cordonOf(annotations: Labels | undefined): Cordon | undefined {
  const value = annotations?.[CORDON_ANNOTATION];
  if (value === undefined) return undefined;
  return value === CORDON_VALUES.Draining ? 'Draining' : 'Cordoned';
}

/** What a ring's two labels say about an object, or its two annotations about a Namespace. */
export interface Assignment {
  readonly shard: string | undefined;
  /** An object that its shard is asked to give up, or a Namespace in transit. */
  readonly draining: boolean;
}

export function assignmentOf(ring: string, labels: Labels | undefined): Assignment {
  const shard = labels?.[shardLabel(ring)];
  return { shard: shard === '' ? undefined : shard, draining: labels?.[drainLabel(ring)] !== undefined };
}

/**
 * The labels of a merge patch that leaves an object with this assignment.
 * @param drainId - tells one drain of an object from the next, so that an acknowledgement can be conditional on it
 */
export function assignmentPatch(ring: string, wanted: Assignment, drainId = 'true'): Record<string, string | null> {
  const { shard, draining } = wanted;
  return { [shardLabel(ring)]: shard ?? null, [drainLabel(ring)]: draining ? drainId : null };
}

export interface NamespaceMetadata {
  readonly labels?: Labels | undefined;
  readonly annotations?: Labels | undefined;
}

/**
 * Where a Namespace records that its objects belong. That is in annotations with the keys of the two labels, because
 * Cilium gives every pod a new identity when its Namespace's labels change. A Namespace that was placed by 4c29352 or
 * earlier has labels instead. Those count until its first move, and only `shardctl cleanup` removes them.
 */
export function recordOf(ring: string, { labels, annotations }: NamespaceMetadata = {}): Assignment {
  return assignmentOf(ring, annotations?.[shardLabel(ring)] === undefined ? labels : annotations);
}

/** The annotations of a merge patch that leaves a Namespace with this record. An empty shard overrides the labels. */
export function recordPatch(ring: string, { labels }: NamespaceMetadata, wanted: Assignment) {
  const needsAnnotation = wanted.draining || isAssigned(assignmentOf(ring, labels));
  return assignmentPatch(ring, { ...wanted, shard: wanted.shard ?? (needsAnnotation ? '' : undefined) });
}

export const isAssigned = ({ shard, draining }: Assignment): boolean => shard !== undefined || draining;

export const UNASSIGNED: Assignment = { shard: undefined, draining: false };

/** Whether an object is anywhere but at rest on the shard that its Namespace records. */
export const isStray = (object: Assignment, record: Assignment): boolean =>
  object.shard === undefined || object.shard !== record.shard || object.draining;

/** The environment in which a shard's container finds out who it is. */
export const SHARD_ENV = {
  ring: 'SHARD_RING',
  name: 'SHARD_NAME',
  leaseNamespace: 'SHARD_LEASE_NAMESPACE',
} as const;

/** More variables, which are set only if the workload has the matching props. */
export const SHARD_OPTIONS_ENV = {
  logLevel: 'SHARD_LOG_LEVEL',
  gracePeriod: 'SHARD_TERMINATION_GRACE_SECONDS',
} as const;

/** Where the sharder and `./shard` answer `/healthz`, `/readyz` and `/metrics`. */
export const HEALTH_PORT = 8081;
