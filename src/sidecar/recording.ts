import { resourceId } from '../api/ring/schema';
import { OBSERVED_LIMITS, type Observed, type ObservedAccess } from '../api/reports/sidecar';
import { isNamedAfter } from '../kube/lease';
import { keyOf, leases } from '../kube/resource';
import { isFenced } from './fence';
import { type ResourceRequest, namespaceOf } from './request';
import type { Settings } from './settings';

/** No name in the API is longer. The report has to fit in an annotation, whatever is requested. */
const LONGEST_NAME = 253;
const LONGEST_REPORT = 100_000;

/** An acquisition and two renewals. */
const WRITES_OF_AN_ELECTION = 3;

/** Records what a controller lists, watches and writes, for the ring's conditions and for `shardctl suggest`. */
export class Recording {
  private readonly reads = new Map<string, ObservedAccess>();
  private readonly writes = new Map<string, ObservedAccess>();
  /** The Leases that the controller read before it took any or did any work, and has not released. */
  private readonly leases = new Map<string, Observed['leases'][number] & { writes: number }>();
  private hasActed = false;
  private hasWorked = false;
  private truncated = false;
  private size = 0;

  constructor(private readonly pod: Pick<Settings, 'podName' | 'namespace'>) {}

  /** @param holder - whom a write of a Lease names; empty if it releases the Lease */
  record(request: ResourceRequest, holder?: string): void {
    const { verb, group, resource, name } = request;
    const namespace = namespaceOf(request);
    if ([group, resource, namespace, name].some((text = '') => text.length > LONGEST_NAME)) return;
    if (verb === 'list' || verb === 'watch') this.recordAccess(this.reads, request, namespace);
    else if (resourceId(request) === resourceId(leases)) this.recordLease(request, holder);
    else if (isFenced(request)) {
      this.recordAccess(this.writes, request, namespace);
      if (namespace !== undefined && namespace !== this.pod.namespace) this.hasActed = this.hasWorked = true;
    }
  }

  get observed(): Observed {
    const { reads, writes, truncated } = this;
    const renewed = [...this.leases.values()].filter((lease) => lease.writes >= WRITES_OF_AN_ELECTION);
    const elections = renewed.map(({ namespace, name }) => ({ namespace, name }));
    return { reads: [...reads.values()], writes: [...writes.values()], leases: elections, truncated };
  }

  private recordLease({ verb, namespace = '', name = '' }: ResourceRequest, holder: string | undefined): void {
    const key = keyOf({ namespace, name });
    const isHeartbeat = [this.pod.podName, holder].some((own) => own && isNamedAfter(name, own));
    if (verb === 'get' && !this.hasActed) this.entry(this.leases, key, { namespace, name, writes: 0 });
    if (verb === 'delete' || holder === '' || isHeartbeat) this.leases.delete(key);
    const lease = verb === 'get' ? undefined : this.leases.get(key);
    if (lease) lease.writes++;
    // If the controller has only taken a lock for its start, its election is yet to come.
    this.hasActed = this.hasWorked || [...this.leases.values()].some(({ writes }) => writes > 0);
  }

  private recordAccess(all: Map<string, ObservedAccess>, request: ResourceRequest, namespace?: string): void {
    const { verb, group, resource } = request;
    const access = this.entry(all, resourceId(request), {
      group,
      resource,
      clusterWide: false,
      namespaces: [],
      verbs: [],
    });
    if (!access) return;
    const { verbs, namespaces } = access;
    if (!verbs.includes(verb)) verbs.push(verb);
    if (namespace === undefined) access.clusterWide = true;
    else if (!namespaces.includes(namespace) && namespaces.length < OBSERVED_LIMITS.namespaces) {
      namespaces.push(namespace);
      this.size += namespace.length;
    }
  }

  private entry<T>(all: Map<string, T>, key: string, initial: T): T | undefined {
    if (all.has(key)) return all.get(key);
    if (all.size >= OBSERVED_LIMITS.resources || this.size > LONGEST_REPORT) {
      this.truncated = true;
      return undefined;
    }
    this.size += JSON.stringify(initial).length;
    all.set(key, initial);
    return initial;
  }
}
