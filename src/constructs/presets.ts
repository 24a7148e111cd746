import { ApiResource, type IApiResource } from 'cdk8s-plus-28';
import { ANY } from '../api/ring/sidecar';
import type { RingResource } from './ring/props';
import type { SidecarOptions, SidecarPodOptions } from './sidecar/props';

/** The props that describe a controller. Spread it into those of a `ControllerRing`. */
export interface Preset {
  readonly resources: RingResource[];
  readonly sidecar: SidecarOptions;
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
}

export interface FluxPresetOptions extends SidecarPodOptions {
  /**
   * Where Flux runs.
   * @default "flux-system"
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
   * - With Gateway API support, add Gateways and ListenerSets to `resources`, as controlling Certificates.
   * - Its experimental signing of CertificateSigningRequests is refused, as those are cluster-scoped.
   */
  static certManager(options: CertManagerPresetOptions = {}): Preset {
    const { leaderElectionNamespace = 'kube-system', clusterResourceNamespace = 'cert-manager', ...pod } = options;
    const certificates = resource('cert-manager.io', 'certificates');
    const requests = resource('cert-manager.io', 'certificaterequests');
    const orders = resource('acme.cert-manager.io', 'orders');
    const challenges = resource('acme.cert-manager.io', 'challenges');
    return {
      // A Challenge's solver Ingress is not declared: that cycle would give all of these one depth.
      // Its Pod and Service are not in the ring, as cert-manager caches only the metadata of its own.
      resources: [
        { resource: ApiResource.INGRESSES, controls: [certificates] },
        { resource: resource('cert-manager.io', 'issuers'), controls: [ApiResource.SECRETS] },
        { resource: certificates, controls: [requests, ApiResource.SECRETS] },
        { resource: requests, controls: [orders] },
        { resource: orders, controls: [challenges] },
        { resource: challenges },
      ],
      sidecar: {
        leaderElectionLease: { namespace: leaderElectionNamespace, name: 'cert-manager-controller' },
        sharedNamespaces: [clusterResourceNamespace],
        clusterScopedWrites: [resource('cert-manager.io', 'clusterissuers')],
        ...pod,
      },
    };
  }

  /**
   * Flux's kustomize-controller. Tested with 1.9. Sources and `dependsOn` work across shards.
   *
   * - A Kustomization applies anything anywhere, so a shard may write everywhere. Each Kustomization has one shard,
   *   but a namespace that is applied to can have several writers.
   * - Add nothing to its `resources`. A shard would then not see those objects in other shards' namespaces, where a
   *   Kustomization may apply them.
   * - Every shard caches all sources, and the metadata of all ConfigMaps and Secrets.
   * - `--watch-label-selector` changes the name of its Lease: replace `sidecar.leaderElectionLease` then.
   */
  static fluxKustomizeController(options: FluxPresetOptions = {}): Preset {
    const { namespace = 'flux-system', ...pod } = options;
    return {
      resources: [{ resource: resource('kustomize.toolkit.fluxcd.io', 'kustomizations') }],
      sidecar: {
        leaderElectionLease: { namespace, name: 'kustomize-controller-leader-election' },
        clusterScopedWrites: [resource(ANY, ANY)],
        crossNamespaceWrites: true,
        ...pod,
      },
    };
  }

  /** A kube-controller-manager that runs with `--controllers=deployment,replicaset`. */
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
