import type { LocalCluster } from '../../cluster/cluster';
import { clusterOptionsFor, controllerManager } from '../../support/controller-manager';
import { Random } from '../../support/random';
import { atRest, auditOf, deployStock, refusalsOf, spreadOver, verdictOf } from '../../support/sidecar-stack';
import { podNamed } from '../../support/stack';
import { Tenants } from '../../support/tenants';
import { describeTimes } from '../figures';
import { FAULTS } from './faults';
import { type Loss, pauses } from './figures';
import { STEADY, TRANSIENT, Users } from './users';

const ALL = [...STEADY, ...TRANSIENT];
/** The longest that client-go waits before it watches again. */
const WATCH_BACK_OFF_MS = 30_000;
export const CLUSTER_OPTIONS = clusterOptionsFor(ALL);

/** Faults under steady load, for the stock kube-controller-manager on three shards. The cluster has CLUSTER_OPTIONS. */
export class SidecarChaos {
  /** @param load - the part of their usual rate at which users make changes */
  static async start(cluster: LocalCluster, seed: number, load = 1): Promise<SidecarChaos> {
    await deployStock(cluster, controllerManager, 3);
    const tenants = await Tenants.start(cluster);
    await Promise.all(ALL.map((name) => tenants.createNamespace(name).then(() => tenants.scale(name, 'web', 10))));
    await spreadOver(cluster, controllerManager, STEADY, 3);
    return new SidecarChaos(cluster, new Random(seed), tenants, load);
  }

  readonly faults = Object.keys(FAULTS);
  private readonly users: Users;
  private readonly losses = new Map<string, Loss>();
  private readonly needlessEvictions: string[] = [];
  private injected = 0;
  private evictionsSeen: number;

  private constructor(
    private readonly cluster: LocalCluster,
    readonly random: Random,
    private readonly tenants: Tenants,
    load: number,
  ) {
    this.users = new Users(tenants, random, cluster.signal, load);
    this.evictionsSeen = this.audit.evictions.length;
  }

  /** Resolves when the ring has recovered. */
  async inject(name: string): Promise<void> {
    const { cluster, random, losses } = this;
    const fault = FAULTS[name];
    if (fault.breaksWatches) this.users.watchesBackBy = Infinity;
    await fault.run({ cluster, random, lost: (pod, cause) => losses.set(pod.name, { cause, at: Date.now() }) });
    if (fault.breaksWatches) this.users.watchesBackBy = Date.now() + WATCH_BACK_OFF_MS;
    await atRest(cluster, controllerManager, STEADY, 3);
    this.injected++;
    const evicted = this.audit.evictions.slice(this.evictionsSeen).map((eviction) => eviction.name);
    this.evictionsSeen += evicted.length;
    if (evicted.length > fault.evictions) this.needlessEvictions.push(`${name}: ${evicted.join(', ')}`);
  }

  /** Stops the load. Resolves with each promise, and the ways in which it was broken. */
  async verdict(): Promise<Record<string, string[]>> {
    await this.users.stop();
    return {
      ...(await verdictOf(this.cluster, controllerManager)),
      'no write refused while a pod holds its shard': refusalsOf(this.cluster, controllerManager).filter(
        (reason) => reason !== 'NoLease' && reason !== 'NotLeading',
      ),
      'no eviction beyond those that a fault needs': this.needlessEvictions,
      'no pod created or deleted beyond those asked for': await this.tenants.discrepancies(this.audit.work),
      'no change left undone': this.users.failures,
    };
  }

  /** What happened, and how fast. */
  summary(): string {
    const { audit, cluster } = this;
    const { evictions, successions, work } = audit;
    const lossOf = (pod: string): Loss | undefined => {
      const eviction = evictions.find(({ name }) => name === pod);
      const endedAt = podNamed(cluster, pod).main[0].runs.at(-1)?.endedAt;
      if (this.losses.has(pod)) return this.losses.get(pod);
      if (eviction) return { cause: 'a round', at: eviction.receivedAt };
      return endedAt === undefined ? undefined : { cause: 'a pod that was scaled in or rolled', at: endedAt };
    };
    const requests = cluster.controlPlane.audit
      .writes()
      .filter(({ user, verb, resource }) => user === 'admin' && verb === 'patch' && resource === 'deployments');
    const changes = Object.entries(this.users.done).map(([change, count]) => `${count} × ${change}`);
    return [
      `${this.injected} faults, ${successions.length} changes of a namespace's pod, ${evictions.length} evictions, ` +
        `${work.length} writes by shards; ${changes.join(', ')}`,
      ...Object.entries(pauses(audit, requests, lossOf))
        .sort()
        .map(([cause, times]) => describeTimes(`a namespace pauses for ${cause}`, times)),
    ].join('\n');
  }

  private get audit() {
    return auditOf(this.cluster, controllerManager);
  }
}
