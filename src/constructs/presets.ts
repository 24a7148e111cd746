import { ApiResource, type IApiResource } from 'cdk8s-plus-28';
import { ANY } from '../api/ring/sidecar';
import { type RingResource, ShardingKey } from './ring/props';
import type { SidecarOptions, SidecarPodOptions } from './sidecar/props';

/** The props that describe a controller. Spread it into those of a `ControllerRing`. */
export interface Preset {
  readonly resources: RingResource[];
  readonly sidecar: SidecarOptions;
  /** Set where the resources suit only one key. */
  readonly key?: ShardingKey;
}

export interface GatewayApiOptions {
  /**
   * Whether its support for ListenerSets is on too.
   * @default false
   */
  readonly listenerSets?: boolean;
}

export interface CertManagerPresetOptions extends SidecarPodOptions {
  /**
   * The chart's `global.leaderElection.namespace`.
   * @default "kube-system"
   */
  readonly leaderElectionNamespace?: string;
  /**
   * Where the Secrets of ClusterIssuers are: the chart's `clusterResourceNamespace`, or else its own namespace.
   * @default "cert-manager"
   */
  readonly clusterResourceNamespace?: string;
  /**
   * By object, one namespace's Certificates are spread over all shards. Every shard then caches all Secrets, and
   * reconciles every Issuer.
   * @default ShardingKey.NAMESPACE
   */
  readonly key?: ShardingKey;
  /**
   * Set it if cert-manager runs with Gateway API support. A ListenerSet can name a Gateway in any namespace, so every
   * shard sees all Gateways and may create their Certificates. The shards that cannot see such a Certificate log that it
   * exists already.
   * @default - no Gateway API
   */
  readonly gatewayApi?: GatewayApiOptions;
}

export interface FluxPresetOptions extends SidecarPodOptions {
  /**
   * Where Flux runs.
   * @default "flux-system"
   */
  readonly namespace?: string;
}

export interface OperatorPresetOptions extends SidecarPodOptions {
  /**
   * Where the operator runs.
   * @default - the one that the preset names
   */
  readonly namespace?: string;
}

export interface KubeControllerManagerPresetOptions extends SidecarPodOptions {
  /**
   * Its `--leader-elect-resource-namespace`.
   * @default "kube-system"
   */
  readonly leaderElectionNamespace?: string;
  /** Its `--leader-elect-resource-name`, which has to differ from that of the control plane's own. */
  readonly leaderElectionName: string;
}

const resource = (apiGroup: string, resourceType: string): IApiResource =>
  ApiResource.custom({ apiGroup, resourceType });

const argo = (resourceType: string): IApiResource => resource('argoproj.io', resourceType);

/** A Flux controller that applies anything anywhere. */
function fluxApplier(
  name: string,
  main: IApiResource,
  { namespace = 'flux-system', ...pod }: FluxPresetOptions,
): Preset {
  return {
    resources: [{ resource: main }],
    sidecar: {
      leaderElectionLease: { namespace, name: `${name}-leader-election` },
      clusterScopedWrites: [resource(ANY, ANY)],
      crossNamespaceWrites: true,
      ...pod,
    },
  };
}

/** Sidecar rings for well-known controllers. */
// eslint-disable-next-line @typescript-eslint/no-extraneous-class -- jsii has no functions outside a class
export class Presets {
  /**
   * cert-manager's controller. Its webhook and its CA injector stay as they are. Tested with 1.21 and self-signed and
   * CA issuers, but not with ACME.
   *
   * - Every shard reconciles every ClusterIssuer. Only the shard of `clusterResourceNamespace` can store a new ACME
   *   account's key, so the others may report that issuer as not ready until it has.
   * - `--max-concurrent-challenges` counts for each shard. Two shards may solve challenges for one DNS name at once.
   * - By object, give no two Certificates one `secretName`. cert-manager finds such a pair in its cache, and two shards
   *   would issue them in turn for ever.
   * - By object, an HTTP-01 solver that edits an Ingress in place works only for that Ingress's own Certificates.
   * - Its experimental signing of CertificateSigningRequests is refused, as those are cluster-scoped.
   */
  static certManager(options: CertManagerPresetOptions = {}): Preset {
    const {
      leaderElectionNamespace = 'kube-system',
      clusterResourceNamespace = 'cert-manager',
      key,
      gatewayApi,
      ...pod
    } = options;
    const byObject = key === ShardingKey.OBJECT;
    const issuers = resource('cert-manager.io', 'issuers');
    const certificates = resource('cert-manager.io', 'certificates');
    const requests = resource('cert-manager.io', 'certificaterequests');
    const orders = resource('acme.cert-manager.io', 'orders');
    const challenges = resource('acme.cert-manager.io', 'challenges');
    const listenerSets = gatewayApi?.listenerSets ? [resource('gateway.networking.k8s.io', 'listenersets')] : [];
    // By object a Secret stays out of the ring, as an Issuer can refer to one that any Certificate owns.
    const secrets = byObject ? [] : [ApiResource.SECRETS];
    return {
      ...(key && { key }),
      // A solver's Pod and Service are not in the ring, as cert-manager caches only the metadata of its own.
      resources: [
        ...[ApiResource.INGRESSES, ...listenerSets].map((shim) => ({ resource: shim, controls: [certificates] })),
        { resource: issuers, controls: secrets, shared: byObject },
        { resource: certificates, controls: [requests, ...secrets] },
        { resource: requests, controls: [orders] },
        { resource: orders, controls: [challenges] },
        // A solver's Ingress has to go with its Challenge, which by namespace it does anyway.
        { resource: challenges, controls: byObject ? [ApiResource.INGRESSES] : [] },
      ],
      sidecar: {
        leaderElectionLease: { namespace: leaderElectionNamespace, name: 'cert-manager-controller' },
        ...(!byObject && { sharedNamespaces: [clusterResourceNamespace] }),
        ...(!byObject && gatewayApi && { crossNamespaceWrites: true }),
        clusterScopedWrites: [resource('cert-manager.io', 'clusterissuers')],
        ...pod,
      },
    };
  }

  /**
   * Flux's kustomize-controller. Tested with 1.9, under either key. Sources and `dependsOn` work across shards.
   *
   * - A Kustomization applies anything anywhere, so a shard may write everywhere. Each Kustomization has one shard,
   *   but a namespace that is applied to can have several writers.
   * - Add nothing to its `resources`. A shard would then not see those objects in other shards' namespaces, where a
   *   Kustomization may apply them.
   * - Every shard caches all sources, and the metadata of all ConfigMaps and Secrets.
   * - `--watch-label-selector` changes the name of its Lease: replace `sidecar.leaderElectionLease` then.
   */
  static fluxKustomizeController(options: FluxPresetOptions = {}): Preset {
    return fluxApplier('kustomize-controller', resource('kustomize.toolkit.fluxcd.io', 'kustomizations'), options);
  }

  /** Flux's helm-controller. Tested with 1.6, under either key. What is said of kustomize-controller holds here too. */
  static fluxHelmController(options: FluxPresetOptions = {}): Preset {
    return fluxApplier('helm-controller', resource('helm.toolkit.fluxcd.io', 'helmreleases'), options);
  }

  /**
   * Flux's source-controller. Tested with 1.9 and Helm repositories.
   *
   * - Each shard stores its own artifacts. Give the container a variable `POD_IP` from `status.podIP`, and
   *   `--storage-adv-addr=$(POD_IP):9090`. With IPv6, put the variable in square brackets.
   * - Keep its strategy `Recreate`: a pod is ready only once it leads.
   * - It goes by namespace, as a HelmChart is built from a source on the same disk.
   */
  static fluxSourceController(options: FluxPresetOptions = {}): Preset {
    const { namespace = 'flux-system', ...pod } = options;
    const sources = ['gitrepositories', 'ocirepositories', 'helmrepositories', 'helmcharts', 'buckets'];
    return {
      key: ShardingKey.NAMESPACE,
      resources: sources.map((name) => ({ resource: resource('source.toolkit.fluxcd.io', name) })),
      sidecar: {
        leaderElectionLease: { namespace, name: 'source-controller-leader-election' },
        // No artifact's address names this Service any more.
        sharedServices: ['source-controller'],
        ...pod,
      },
    };
  }

  /**
   * Argo Workflows' controller, in the namespace `argo`. Tested with 4.0. Its server stays as it is.
   *
   * - Turn `nodeStatusOffLoad` off, or each shard deletes what the others have stored.
   * - `parallelism` counts for each shard, and so does a mutex or a semaphore that several namespaces share, unless
   *   it is kept in a database.
   * - 4.0.5 ignores SIGTERM, so each restart of a shard takes the pod's whole grace period.
   * - Its chart turns leader election off for one replica. With it on, add `electsLeader` to the preset's `sidecar`.
   */
  static argoWorkflows(options: OperatorPresetOptions = {}): Preset {
    const { namespace = 'argo', ...pod } = options;
    const workflows = argo('workflows');
    const ofWorkflows = ['workflowtasksets', 'workflowtaskresults', 'workflowartifactgctasks'].map(argo);
    return {
      key: ShardingKey.NAMESPACE,
      resources: [
        { resource: argo('cronworkflows'), controls: [workflows] },
        { resource: workflows, controls: [ApiResource.PODS, ...ofWorkflows] },
      ],
      // It keeps the results of memoized steps there.
      sidecar: { sharedWrites: [{ resource: ApiResource.CONFIG_MAPS, namespace }], ...pod },
    };
  }

  /**
   * Argo Rollouts' controller, in the namespace `argo-rollouts`. Tested with 1.9 and blue-green Rollouts.
   *
   * With Istio, add DestinationRules and VirtualServices to what Rollouts control. The controller resets whatever no
   * Rollout in its cache claims, which is why Services and Ingresses are there.
   */
  static argoRollouts(options: OperatorPresetOptions = {}): Preset {
    const { namespace = 'argo-rollouts', ...pod } = options;
    const [experiments, analysisRuns] = [argo('experiments'), argo('analysisruns')];
    const { REPLICA_SETS, SERVICES, INGRESSES, JOBS } = ApiResource;
    return {
      key: ShardingKey.NAMESPACE,
      resources: [
        { resource: argo('rollouts'), controls: [REPLICA_SETS, SERVICES, INGRESSES, experiments, analysisRuns] },
        { resource: experiments, controls: [REPLICA_SETS, SERVICES, analysisRuns] },
        { resource: analysisRuns, controls: [JOBS] },
      ],
      sidecar: { leaderElectionLease: { namespace, name: 'argo-rollouts-controller-lock' }, ...pod },
    };
  }

  /**
   * Tekton Pipelines' controller. Tested with 1.15, under either key. Its webhook, its resolvers and its events
   * controller stay as they are. It has a Lease for each reconciler, which the ring learns.
   */
  static tektonPipelines(options: SidecarPodOptions = {}): Preset {
    const taskRuns = resource('tekton.dev', 'taskruns');
    const requests = resource('resolution.tekton.dev', 'resolutionrequests');
    return {
      resources: [
        {
          resource: resource('tekton.dev', 'pipelineruns'),
          controls: [resource('tekton.dev', 'pipelineruns'), taskRuns, resource('tekton.dev', 'customruns'), requests],
        },
        { resource: taskRuns, controls: [ApiResource.PODS, requests] },
        { resource: requests },
      ],
      sidecar: { electsLeader: true, ...options },
    };
  }

  /**
   * external-secrets' controller, in the namespace `external-secrets`. Tested with 2.9. Its webhook stays as it is.
   *
   * - Set the chart's `leaderElect` to true. Set `processClusterExternalSecret`, `processClusterPushSecret` and
   *   `processPushSecret` to false: those go by the objects of all namespaces.
   * - Every shard validates every ClusterSecretStore.
   * - Leave `--enable-secrets-caching` off, or a shard misses the credentials of a ClusterSecretStore.
   */
  static externalSecrets(options: OperatorPresetOptions = {}): Preset {
    const { namespace = 'external-secrets', ...pod } = options;
    const states = resource('generators.external-secrets.io', 'generatorstates');
    return {
      key: ShardingKey.NAMESPACE,
      resources: [
        { resource: resource('external-secrets.io', 'externalsecrets'), controls: [ApiResource.SECRETS, states] },
        { resource: resource('external-secrets.io', 'secretstores') },
        { resource: states },
      ],
      sidecar: {
        leaderElectionLease: { namespace, name: 'external-secrets-controller' },
        clusterScopedWrites: [resource('external-secrets.io', 'clustersecretstores')],
        ...pod,
      },
    };
  }

  /**
   * A kube-controller-manager that runs with `--controllers=deployment,replicaset`. By object, a Deployment cannot adopt
   * a ReplicaSet.
   */
  static kubeControllerManager(options: KubeControllerManagerPresetOptions): Preset {
    const { leaderElectionNamespace = 'kube-system', leaderElectionName, ...pod } = { ...options };
    if (!leaderElectionName) {
      throw new Error(
        'Presets.kubeControllerManager needs leaderElectionName: give the controller a --leader-elect-resource-name ' +
          "of its own, and pass that. Its default is the control plane's Lease",
      );
    }
    return {
      resources: [
        { resource: ApiResource.DEPLOYMENTS, controls: [ApiResource.REPLICA_SETS] },
        { resource: ApiResource.REPLICA_SETS, controls: [ApiResource.PODS] },
      ],
      sidecar: { leaderElectionLease: { namespace: leaderElectionNamespace, name: leaderElectionName }, ...pod },
    };
  }

  private constructor() {
    // It has only static methods.
  }
}
