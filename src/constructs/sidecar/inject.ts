/** Adds the sidecar to a pod, and points the controller at it. */
import type { k8s } from 'cdk8s-plus-28';
import { SHARD_ENV } from '../../api/labels';
import { SIDECAR_CONTAINER, SIDECAR_ENV, SIDECAR_PATHS, type SidecarConfig } from '../../api/config/sidecar';
import { SIDECAR_RING } from '../../api/shares/leases';
import { fieldEnv } from '../workload/container';
import type { ContainerManifest, PodManifest, PodTemplate } from '../workload/manifest';
import type { Program } from '../workload/spec';
import { safeToEvict } from '../workload/storage';
import { accountMountsOf } from '../workload/token';
import { isApiServerVariable, redirected, withLowPorts } from './redirect';
import type { Inherited } from './surroundings';

export const SIDECAR_PORT_NAME = 'shard-sidecar';

const IMAGE_COMMAND = ['node', '/app/sidecar.js'];
/** Node sizes its young generation and its helper threads for a large machine. */
const NODE_OPTIONS = '--max-semi-space-size=1 --v8-pool-size=1';
/** Istio would send the sidecar's probes through a proxy that starts only after they have passed. */
const ISTIO_EXCLUDED_PORTS = 'traffic.sidecar.istio.io/excludeInboundPorts';
const DEFAULT_GRACE_SECONDS = 30;
/** The sidecar is stopped after the controller, within the same grace period, and then releases its Lease. */
const RELEASE_SECONDS = 5;

export interface SidecarSettings {
  readonly ring: string;
  readonly config: SidecarConfig;
  readonly redirectsByName: boolean;
  readonly inherited: Inherited;
  /** As in a manifest. */
  readonly resources: object;
  readonly securityContext: k8s.SecurityContext;
}

export function withSidecar(
  { metadata, spec: pod }: PodTemplate,
  controller: ContainerManifest,
  settings: SidecarSettings,
  program: Program,
): PodTemplate {
  const nameFor = (role: string) => unusedVolumeName(pod, `${SIDECAR_CONTAINER}-${role}`);
  const [account, state, token] = [nameFor('account'), nameFor('state'), nameFor('token')];
  const renamed = <T extends { name: string }>(items: T[] = []) =>
    items.map((item) => ({ ...item, name: nameFor(item.name) }));

  // A controller that mounts its own token keeps it, and the sidecar takes that volume for its service account.
  const [ownToken] = accountMountsOf(controller);
  const edited = redirected(controller, { ...settings, account, token });
  const sidecar = sidecarContainer(pod, settings, {
    ...program,
    // The sidecar connects to the API server that the controller was given.
    env: [...(program.env ?? []), ...(controller.env ?? []).filter(isApiServerVariable)],
    volumeMounts: [
      { name: account, mountPath: SIDECAR_PATHS.controllerAccount },
      { name: state, mountPath: SIDECAR_PATHS.state },
      ...renamed(program.volumeMounts),
      ...(ownToken ? [{ ...ownToken, mountPath: SIDECAR_PATHS.serviceAccount }] : []),
    ],
  });

  return {
    metadata: {
      ...metadata,
      annotations: {
        ...metadata?.annotations,
        ...safeToEvict(metadata?.annotations, [account, state]),
        [ISTIO_EXCLUDED_PORTS]: [metadata?.annotations?.[ISTIO_EXCLUDED_PORTS], settings.config.healthPort]
          .filter(Boolean)
          .join(),
        // It marks a shard's pod. A member's pod without it counts as an unsharded replica, which one that only observes is.
        ...(!settings.config.sidecar.observe && !settings.config.standsBy && { [SIDECAR_RING]: settings.ring }),
      },
    },
    spec: {
      ...pod,
      containers: pod.containers.map((container) => (container === controller ? edited : container)),
      ...(settings.config.servesByName && { securityContext: withLowPorts(pod) }),
      // Last, so that the pod's own init containers have finished before the sidecar starts.
      initContainers: [...(pod.initContainers ?? []), sidecar],
      terminationGracePeriodSeconds: (pod.terminationGracePeriodSeconds ?? DEFAULT_GRACE_SECONDS) + RELEASE_SECONDS,
      volumes: [
        ...(pod.volumes ?? []),
        // Not in memory: that folder is sticky, and the kernel then refuses to follow another user's link in it.
        { name: account, emptyDir: {} },
        { name: state, emptyDir: {} },
        ...(ownToken ? [] : [{ name: token, projected: { sources: [{ serviceAccountToken: TOKEN }] } }]),
        ...renamed(program.volumes),
      ],
    },
  };
}

/**
 * The lifetime that Kubernetes asks for in its own mount. Only with this value does it tolerate clients that never
 * reload the token.
 */
const TOKEN = { path: 'token', expirationSeconds: 3607 };

function unusedVolumeName({ volumes = [] }: PodManifest, wanted: string): string {
  let candidate = wanted;
  for (let suffix = 2; volumes.some(({ name }) => name === candidate); suffix++) candidate = `${wanted}-${suffix}`;
  return candidate;
}

function sidecarContainer(pod: PodManifest, settings: SidecarSettings, program: Program): ContainerManifest {
  const { ring, config, resources, securityContext } = settings;
  const probe = (path: string, periodSeconds: number, failureThreshold: number) => ({
    httpGet: { path, port: config.healthPort },
    periodSeconds,
    timeoutSeconds: 5,
    failureThreshold,
  });
  const container = {
    name: SIDECAR_CONTAINER,
    restartPolicy: 'Always',
    image: program.image,
    command: program.command ?? IMAGE_COMMAND,
    env: [
      { name: SHARD_ENV.ring, value: ring },
      fieldEnv(SHARD_ENV.name, 'metadata.name'),
      fieldEnv(SHARD_ENV.leaseNamespace, 'metadata.namespace'),
      fieldEnv(SIDECAR_ENV.podUid, 'metadata.uid'),
      { name: SIDECAR_ENV.config, value: JSON.stringify(config) },
      { name: 'NODE_OPTIONS', value: NODE_OPTIONS },
      ...(program.env ?? []),
    ],
    ports: [{ name: SIDECAR_PORT_NAME, containerPort: config.healthPort }],
    // This holds the controller back until the pod has a shard, which may take as long as a rollout.
    startupProbe: probe('/startupz', 1, 3600),
    livenessProbe: probe('/healthz', 10, 6),
    // In a rollout, a pod turns unready to make the Deployment delete it and no other, so that has to show at once.
    readinessProbe: probe('/readyz', 1, 1),
    resources,
    volumeMounts: program.volumeMounts,
    terminationMessagePolicy: 'FallbackToLogsOnError',
    // On the container, because the pod's context is the controller's, and may say nothing or name another user.
    securityContext: {
      runAsNonRoot: true,
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ['ALL'] },
      ...(pod.securityContext?.seccompProfile?.type !== 'Localhost' && { seccompProfile: { type: 'RuntimeDefault' } }),
      ...securityContext,
    },
  };
  return container;
}
