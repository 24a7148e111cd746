import { resourceId } from '../api/ring/schema';
import { OBSERVED_LIMITS, type Observed, type ObservedAccess } from '../api/reports/sidecar';
import { keyOf, leases } from '../kube/resource';
import { isFenced } from './fence';
import { type ResourceRequest, namespaceOf } from './request';

/** No name in the API is longer. The report has to fit in an annotation, whatever is requested. */
const LONGEST_NAME = 253;
const LONGEST_REPORT = 100_000;

/** Records what a controller lists, watches and writes, for `shardctl suggest`. */
export class Recording {
  private readonly reads = new Map<string, ObservedAccess>();
  private readonly writes = new Map<string, ObservedAccess>();
  private readonly leases = new Map<string, Observed['leases'][number]>();
  private truncated = false;
  private size = 0;

  record(request: ResourceRequest): void {
    const { verb, group, resource, name } = request;
    const namespace = namespaceOf(request);
    if ([group, resource, namespace].some((text = '') => text.length > LONGEST_NAME)) return;
    if (verb === 'list' || verb === 'watch') this.recordAccess(this.reads, request, namespace);
    else if (!isFenced(request)) return;
    else if (resourceId(request) !== resourceId(leases)) this.recordAccess(this.writes, request, namespace);
    else if (namespace && name && name.length <= LONGEST_NAME && verb !== 'delete') {
      this.entry(this.leases, keyOf({ namespace, name }), { namespace, name });
    }
  }

  get observed(): Observed {
    const { reads, writes, truncated } = this;
    return { reads: [...reads.values()], writes: [...writes.values()], leases: [...this.leases.values()], truncated };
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
