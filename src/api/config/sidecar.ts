/** How a sidecar is wired into its pod: the constructs write this, and the sidecar reads it. */
import * as z from 'zod';
import { ringSpec } from '../ring/schema';
import { sidecarSpec } from '../ring/sidecar';

export const SIDECAR_CONTAINER = 'shard-sidecar';

/** Beside `SHARD_ENV`. The config is in the pod's spec, so that a change of it replaces the pods. */
export const SIDECAR_ENV = { config: 'SHARD_SIDECAR_CONFIG', podUid: 'SHARD_POD_UID' } as const;

export const SIDECAR_DEFAULTS = {
  address: '127.0.0.1',
  port: 18_443,
  healthPort: 18_081,
  leaseDurationSeconds: 15,
} as const;

export const SIDECAR_PATHS = {
  /**
   * Where in-cluster clients look. The sidecar has the kubelet's folder there, and the controller has
   * `controllerAccount`.
   */
  serviceAccount: '/var/run/secrets/kubernetes.io/serviceaccount',
  /** In the sidecar: the emptyDir that it fills with `ca.crt`, `namespace` and a link to the token. */
  controllerAccount: '/var/run/shard-sidecar/account',
  /** In the sidecar alone: an emptyDir for its key and the pod's view, which outlast a restart of its container. */
  state: '/var/run/shard-sidecar/state',
  /**
   * In the controller: a projected volume with the file `token`. Injectors such as Vault's look for "serviceaccount" in
   * the path.
   */
  token: '/var/run/secrets/shard-sidecar/serviceaccount',
} as const;

/** Some clients call the API server by this name and port, whatever `KUBERNETES_SERVICE_HOST` says. */
export const API_SERVER_NAME = 'kubernetes.default.svc';
export const API_SERVER_PORT = 443;
export const API_SERVER_NAMES = [
  API_SERVER_NAME,
  `${API_SERVER_NAME}.cluster.local`,
  'kubernetes.default',
  'kubernetes',
];
/** In `controllerAccount`: the pod's /etc/hosts, with those names for the sidecar. */
export const HOSTS_FILE = 'hosts';

const port = z.int().min(1).max(65_535);

export const sidecarConfig = z.strictObject({
  version: z.literal(2),
  logLevel: z.enum(['debug', 'info', 'warn', 'error']).default('info'),
  /** What the controller has for `KUBERNETES_SERVICE_HOST`. */
  address: z.ipv4().startsWith('127.', 'use a loopback address').default(SIDECAR_DEFAULTS.address),
  port: port.default(SIDECAR_DEFAULTS.port),
  healthPort: port.default(SIDECAR_DEFAULTS.healthPort),
  /** The sidecar listens on `API_SERVER_PORT` too. */
  servesByName: z.boolean().default(false),
  /**
   * The duration of the shard's Lease. The sidecar lengthens it for a controller whose own leader election is slower.
   */
  leaseDurationSeconds: z.int().min(3).max(300).default(SIDECAR_DEFAULTS.leaseDurationSeconds),
  resources: z.array(ringSpec.shape.resources.element),
  sidecar: sidecarSpec,
  /** The pod is no shard, and serves a member's webhooks. */
  standsBy: z.literal(true).optional(),
  /** The name of the controller's container. */
  container: z.string(),
  /** Absent if the ring names no workloads. */
  workload: z
    .strictObject({
      kind: z.enum(['Deployment', 'StatefulSet']),
      name: z.string(),
      /** Selects its pods, as kubectl takes it. */
      selector: z.string(),
      /** In a rollout, a new pod stands by beside an old one. */
      follows: z.boolean().default(false),
      minReadySeconds: z.int().min(0).default(0),
    })
    .optional(),
});

export type SidecarConfig = z.output<typeof sidecarConfig>;
export type SidecarConfigFile = z.input<typeof sidecarConfig>;
