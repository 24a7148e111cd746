/** A pod of a ring, whose sidecar this process calls in the controller's place. */
import assert from 'node:assert/strict';
import { dirname, join } from 'node:path';
import { ApiResource } from 'cdk8s-plus-28';
import { SIDECAR_CONTAINER, SIDECAR_DEFAULTS } from '../../../src/api/config/sidecar';
import type { LocalPod } from '../../../test/cluster/pod';
import { eventually } from '../../../test/support/eventually';
import { rolledOut } from '../../../test/support/install';
import { RING, createNamespaces, numbered } from '../../../test/support/paas';
import { deployments } from '../../../test/support/resources';
import { atRest } from '../../../test/support/sidecar-stack';
import { SHARD_NAMESPACE } from '../../../test/support/stack';
import type { Contender } from '../../scenario';
import { populate, teams } from '../populate';
import { Rig } from '../rig';
import { Caller } from './caller';
import { WATCHERS, installWatchers, sidecarsAtRest, watchersOf } from './watchers';

export const ONE_SIDECAR = 'one sidecar';
export const SERVED = teams(10);
/** Outside the ring, so the sidecar hides their objects. */
export const NOT_SERVED = numbered('other', 2 * SERVED.length);

export class OneSidecar {
  static of(contender: Contender): Promise<OneSidecar> {
    return Rig.kept(contender, async (rig) => {
      await populate(rig.client, { namespaces: SERVED.length, objects: 0 });
      await createNamespaces(rig.cluster, NOT_SERVED);
      // A pod is ready only while its controller watches a main resource, and this one has no objects.
      const controls = [ApiResource.SECRETS, ApiResource.CONFIG_MAPS, ApiResource.PODS];
      const resources = [{ resource: ApiResource.LIMIT_RANGES, controls }];
      await installWatchers(rig, { replicas: 1, watch: ['limitranges'], resources, settleSeconds: 0 });
      await sidecarsAtRest(rig, 1, SERVED);
      return OneSidecar.in(rig);
    });
  }

  /** The first pod of a ring that is at rest. */
  static async in(rig: Rig): Promise<OneSidecar> {
    const { stdout } = await rig.cluster.kubectl(['create', 'token', `--namespace=${SHARD_NAMESPACE}`, RING]);
    return new OneSidecar(rig, stdout.trim());
  }

  private constructor(
    readonly rig: Rig,
    /** The controller's. */
    private readonly token: string,
  ) {}

  get pod(): LocalPod {
    return watchersOf(this.rig)[0];
  }

  /** Starts a new pod, whose sidecar takes this port on loopback for the API server's. */
  async replace(apiPort = new URL(this.rig.cluster.controlPlane.url).port): Promise<void> {
    const { pod, rig } = this;
    const shards = watchersOf(rig).length;
    const env = [
      { name: 'KUBERNETES_SERVICE_PORT', value: apiPort },
      { name: 'REPLACES', value: pod.name },
    ];
    const patch = { spec: { template: { spec: { initContainers: [{ name: SIDECAR_CONTAINER, env }] } } } };
    const name = `${deployments.resource}/${RING}`;
    await rig.cluster.kubectl(['patch', `--namespace=${SHARD_NAMESPACE}`, name, '-p', JSON.stringify(patch)]);
    await eventually(() => assert.ok(pod.terminating, `${pod.name} has not been replaced`));
    await rolledOut(rig.cluster, SHARD_NAMESPACE, name);
    await atRest(rig.cluster, WATCHERS, [], shards);
  }

  async calling<T>(work: (callers: { proxied: Caller; direct: Caller }) => Promise<T>): Promise<T> {
    const { url, caFile } = this.rig.cluster.controlPlane;
    const { address, logFile } = this.pod;
    const sidecarCa = join(dirname(logFile), `volumes/${SIDECAR_CONTAINER}-account/ca.crt`);
    const [proxied, direct] = await Promise.all([
      Caller.connect(`https://${address}:${SIDECAR_DEFAULTS.port}`, sidecarCa, this.token),
      Caller.connect(url, caFile, this.token),
    ]);
    try {
      return await work({ proxied, direct });
    } finally {
      proxied.close();
      direct.close();
    }
  }
}
