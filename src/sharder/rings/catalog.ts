import { isDeepStrictEqual } from 'node:util';
import type { Fault } from '../../api/conditions';
import {
  RING_RESOURCE,
  type RingMembers,
  type RingSpec,
  type Sharding,
  type StoredRing,
  resourceId,
  ringSpec,
  shardingOf,
} from '../../api/ring';
import type { LabelSelector } from '../../api/selector';
import { type RingResource, chainSplits, ringResources, selectorOf } from '../../api/topology';
import { validate } from '../../api/validation';
import { listSome } from '../../api/validation';
import { type ServedResource, discover } from '../../kube/discovery';
import { messageOf } from '../../kube/errors';
import { Informer } from '../../kube/informer';
import { WorkQueue } from '../../runtime/queue';
import type { Resource } from '../../kube/resource';
import { onAbort } from '../../runtime/signals';
import { type Context, warnOnError } from '../context';

export const controllerRings: Resource<StoredRing> = RING_RESOURCE;

export type ShardedResource = RingResource & ServedResource;

/** A ring with its defaults filled in and its resources looked up. */
export interface Ring {
  readonly name: string;
  readonly uid: string;
  readonly generation: number;
  readonly members: RingMembers | undefined;
  readonly sharding: Sharding;
  readonly namespaceSelector: LabelSelector;
  /** The resources at which its ownership chains come apart. */
  readonly splitAt: readonly string[];
  /** Those that can be sharded, top generation first. With no fault, that is all of them. */
  readonly resources: readonly ShardedResource[];
  readonly fault: Fault<'Ready'> | undefined;
}

const RECHECK_MS = 3000;

/** Every replica's knowledge of the rings. */
export class RingCatalog {
  private readonly rings = new Map<string, Ring>();
  private readonly listeners = new Set<(name: string) => void>();
  private readonly informer: Informer<StoredRing>;
  private readonly queue: WorkQueue;

  constructor(private readonly context: Context) {
    const onError = warnOnError(context, 'the watch of ControllerRings failed');
    this.informer = new Informer(context.client, controllerRings, { onError });
    this.queue = new WorkQueue({
      concurrency: 8,
      backoff: { initialMs: 200, maxMs: RECHECK_MS },
      process: (name) => this.refresh(name),
      onError: (ring, error) => warnOnError(context, 'cannot read the ring', { ring })(error),
    });
    this.informer.onChange((name, current, previous) => {
      if (!isDeepStrictEqual(identityOf(current), identityOf(previous))) this.queue.add(name);
    });
    onAbort(context.signal, () => void this.queue.stop());
  }

  async start(): Promise<void> {
    await this.informer.start(this.context.signal);
    await this.queue.idle();
  }

  get(name: string): Ring | undefined {
    return this.rings.get(name);
  }

  stored(name: string): StoredRing | undefined {
    return this.informer.get(name);
  }

  /** Reports every ring now, and then each one that appears, changes or goes. */
  subscribe(listener: (name: string) => void, until: AbortSignal): void {
    this.listeners.add(listener);
    onAbort(until, () => this.listeners.delete(listener));
    for (const name of this.rings.keys()) listener(name);
  }

  /** Looks the ring's resources up again: a CRD may have gone, or dropped a version. */
  recheck(name: string): void {
    this.queue.add(name);
  }

  private async refresh(name: string): Promise<number | undefined> {
    const stored = this.informer.get(name);
    const known = this.rings.get(name);
    const ring = stored && (await this.resolve(stored));
    const unchanged = ring?.uid === known?.uid && ring?.generation === known?.generation;
    // A hiccup of discovery is no reason to stop a ring that works.
    if (unchanged && !known?.fault && ring?.fault?.reason === 'DiscoveryFailed') return RECHECK_MS;

    if (!isDeepStrictEqual(ring, known)) {
      if (ring) this.rings.set(name, ring);
      else this.rings.delete(name);
      for (const listener of this.listeners) listener(name);
    }
    return ring?.fault && ring.fault.reason !== 'InvalidSpec' ? RECHECK_MS : undefined;
  }

  private async resolve({ metadata: { name, uid, generation }, spec: storedSpec }: StoredRing): Promise<Ring> {
    const { spec, fault } = parseSpec(storedSpec);
    return {
      name,
      uid,
      generation,
      members: spec.members,
      sharding: shardingOf(spec),
      namespaceSelector: selectorOf(spec, this.context.config.namespace),
      splitAt: chainSplits(spec).map(resourceId),
      ...(fault ? { resources: [], fault } : await this.lookUp(spec)),
    };
  }

  private async lookUp(spec: RingSpec): Promise<Pick<Ring, 'resources' | 'fault'>> {
    const wanted = ringResources(spec);
    const client = this.context.client.scoped({ timeoutMs: 5000 });
    const resources: ShardedResource[] = [];
    const faults: Fault<'Ready'>[] = [];
    const answers = await Promise.allSettled(wanted.map((resource) => discover(client, resource)));
    for (const [index, resource] of wanted.entries()) {
      const answer = answers[index];
      const id = resourceId(resource);
      if (answer?.status === 'rejected') {
        faults.push({ reason: 'DiscoveryFailed', message: `Cannot look up ${id}: ${messageOf(answer.reason)}.` });
      } else if (!answer?.value) {
        faults.push({
          reason: 'UnknownResource',
          message: `The cluster does not serve ${id}: install its CRD, or correct the name.`,
        });
      } else if (!answer.value.namespaced && shardingOf(spec).key === 'Namespace') {
        faults.push({
          reason: 'ClusterScopedResource',
          message: `${id} is cluster-scoped, so it cannot be sharded by namespace: leave it out, or use key Object.`,
        });
      } else {
        resources.push({ ...resource, ...answer.value });
      }
    }
    const messages = faults.map(({ message }) => message);
    return { resources, fault: faults[0] && { reason: faults[0].reason, message: listSome(messages, ' ') } };
  }
}

const identityOf = (ring: StoredRing | undefined) => [ring?.metadata.uid, ring?.metadata.generation];

function parseSpec(stored: unknown): { spec: RingSpec; fault?: Fault<'Ready'> } {
  try {
    return { spec: validate(ringSpec, stored, 'spec') };
  } catch (error) {
    return { spec: { resources: [] }, fault: { reason: 'InvalidSpec', message: messageOf(error) } };
  }
}
