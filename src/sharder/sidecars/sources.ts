/** The caches of one sidecar ring, all in its members' namespace. */
import type { MemberWorkload, RingMembers } from '../../api/ring/schema';
import type { LabelSelector } from '../../api/selector';
import { SIDECAR_RING } from '../../api/shares/leases';
import { shardMapName } from '../../api/shares/map';
import { RECORD_LABEL } from '../../api/shares/records';
import { Informer, type InformerOptions } from '../../kube/informer';
import { type Pod, pods, trimPod } from '../../kube/pods';
import {
  type ConfigMap,
  type KubeObject,
  type Lease,
  type Resource,
  configMaps,
  keyOf,
  leases,
} from '../../kube/resource';
import { type Runnable, listen, runAll } from '../../runtime/runnable';
import { Notifier } from '../../runtime/signals';
import { type Context, warnOnError } from '../context';

export interface StoredWorkload extends KubeObject {
  readonly spec: {
    readonly replicas?: number;
    readonly selector: LabelSelector;
    readonly template: { readonly metadata?: { readonly annotations?: Record<string, string> } };
    readonly podManagementPolicy?: string;
    readonly ordinals?: { readonly start?: number };
  };
  readonly status?: Pick<NonNullable<Pod['status']>, 'conditions'>;
}

export const resourceOf = ({ kind }: MemberWorkload): Resource<StoredWorkload> => ({
  group: 'apps',
  version: 'v1',
  resource: `${kind.toLowerCase()}s`,
  kind,
});

export class Sources implements Runnable {
  /** Not told of a mere renewal. */
  readonly changes = new Notifier();
  readonly map: Informer<ConfigMap>;
  readonly leases: Informer<Lease>;
  readonly records: Informer<Lease>;
  readonly pods: Informer<Pod>;
  private readonly workloads: ReadonlyMap<string, Informer<StoredWorkload>>;

  constructor(
    context: Context,
    ring: string,
    private readonly members: RingMembers,
    onError: (error: unknown) => void,
  ) {
    const watch = <T extends KubeObject>(resource: Resource<T>, options: Partial<InformerOptions<T>>) =>
      new Informer(context.client, resource, {
        ...options,
        clock: context.clock,
        namespace: members.namespace,
        onError: (error) => {
          warnOnError(context, 'a watch failed', { resource: resource.resource })(error);
          onError(error);
        },
      });
    const named = (name: string) => ({ fieldSelector: `metadata.name=${name}` });
    this.map = watch(configMaps, named(shardMapName(ring)));
    this.leases = watch(leases, { labelSelector: `${SIDECAR_RING}=${ring}` });
    this.records = watch(leases, { labelSelector: `${RECORD_LABEL}=${ring}` });
    this.pods = watch(pods, { trim: trimPod });
    this.workloads = new Map(members.workloads?.map((one) => [one.name, watch(resourceOf(one), named(one.name))]));
  }

  run(signal: AbortSignal): Promise<void> {
    const notify = () => this.changes.notify();
    return runAll(signal, [
      listen(this.leases.events, 'change', (_, now, before) => {
        if (now?.spec?.holderIdentity !== before?.spec?.holderIdentity) notify();
      }),
      listen(this.pods.events, 'change', notify),
      ...this.all,
    ]);
  }

  async whenSynced(signal: AbortSignal): Promise<void> {
    await Promise.all(this.all.map((informer) => informer.whenSynced(signal)));
  }

  lease(name: string): Lease | undefined {
    return this.leases.get(this.keyOf(name));
  }

  record(name: string): Lease | undefined {
    return this.records.get(this.keyOf(name));
  }

  workload(name: string): StoredWorkload | undefined {
    return this.workloads.get(name)?.get(this.keyOf(name));
  }

  private keyOf(name: string): string {
    return keyOf({ namespace: this.members.namespace, name });
  }

  private get all() {
    return [this.map, this.leases, this.records, this.pods, ...this.workloads.values()];
  }
}
