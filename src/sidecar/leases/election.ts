import { heldSpec, releasedSpec } from '../../kube/lease';
import { type Lease, type ObjectRef, apiVersionOf, keyOf, leases } from '../../kube/resource';
import type { Clock } from '../../runtime/clock';
import type { Settings } from '../settings';

export interface LeaseWrite {
  /** The version that the write is conditional on. */
  readonly resourceVersion?: string | undefined;
  readonly spec: NonNullable<Lease['spec']>;
}

/** A controller elects a leader with a Lease or two. More would be something else, and must not fill the memory. */
const MOST_LEASES = 100;
const REQUESTS_OF_AN_ELECTION = 3;

/** The Leases with which the controller elects its leader. They exist in this sidecar alone, so every replica wins. */
export class LocalElection {
  private readonly stored = new Map<string, Lease>();
  /** Those that were renewed. One that is taken once and left is a lock, and says nothing of the controller's health. */
  private readonly renewed = new Set<string>();
  private version = 0;
  private wasUsed = false;
  private other: { readonly key: string; readonly requests: number } | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly settings: Settings,
  ) {}

  /** Without a name: whether it could be one of them. If the ring names no Lease, all in the pod's namespace are. */
  covers({ namespace, name }: Partial<ObjectRef>): boolean {
    const lease = this.settings.sidecar.leaderElectionLease;
    if (lease) return namespace === lease.namespace && (name ?? lease.name) === lease.name;
    if (namespace !== this.settings.namespace) return false;
    return name === undefined || this.stored.size < MOST_LEASES || this.stored.has(keyOf({ namespace, name }));
  }

  /** How long the controller may go on after its last renewal. Undefined unless it leads. */
  get leadsForSeconds(): number | undefined {
    const isNamed = this.settings.sidecar.leaderElectionLease !== undefined;
    const held = [...this.stored].flatMap(([key, lease]) => (isNamed || this.renewed.has(key) ? [lease] : []));
    const durations = held.map(({ spec }) => spec?.leaseDurationSeconds ?? this.settings.leaseDurationSeconds);
    return held.length > 0 ? Math.max(...durations) : undefined;
  }

  read(ref: ObjectRef): Lease {
    this.wasUsed = true;
    const { acquireTime } = heldSpec(undefined, '', 1, new Date(0));
    return (
      this.stored.get(keyOf(ref)) ?? this.leaseOf(ref, releasedSpec({ acquireTime, leaseTransitions: 0 }, new Date(0)))
    );
  }

  /** The Lease as a controller sees it that may not lead yet: just renewed, by somebody else. */
  readAsHeldBy(ref: ObjectRef, holder: string): Lease {
    return {
      ...this.read(ref),
      spec: heldSpec(undefined, holder, this.settings.leaseDurationSeconds, this.clock.date()),
    };
  }

  /** Undefined on a conflict. */
  write(ref: ObjectRef, { resourceVersion, spec }: LeaseWrite): Lease | undefined {
    const current = this.stored.get(keyOf(ref))?.metadata.resourceVersion;
    if (resourceVersion && current && resourceVersion !== current) return undefined;
    const lease = this.leaseOf(ref, spec, ++this.version);
    const key = keyOf(ref);
    if (spec.holderIdentity && this.stored.get(key)?.spec?.holderIdentity === spec.holderIdentity)
      this.renewed.add(key);
    else this.renewed.delete(key);
    if (spec.holderIdentity) this.stored.set(key, lease);
    else this.stored.delete(key);
    return lease;
  }

  /** For when the controller's process has ended, so that the next one need not wait for its Lease to expire. */
  releaseAll(): void {
    this.stored.clear();
    this.renewed.clear();
  }

  /** For each request for a single Lease that the sidecar does not answer for. */
  noteOther(ref: ObjectRef): void {
    const key = keyOf(ref);
    this.other = { key, requests: key === this.other?.key ? this.other.requests + 1 : 1 };
  }

  /** The Lease that the controller seems to elect its leader with, if it has never used one of the sidecar's. */
  get otherLease(): string | undefined {
    const isPolled = this.other && this.other.requests >= REQUESTS_OF_AN_ELECTION;
    return isPolled && !this.wasUsed ? this.other?.key : undefined;
  }

  private leaseOf({ namespace, name }: ObjectRef, spec: Lease['spec'], version = 0): Lease {
    const metadata = { namespace, name, uid: this.settings.podUid, resourceVersion: `${version + 1}` };
    return { apiVersion: apiVersionOf(leases), kind: leases.kind, metadata, spec };
  }
}
