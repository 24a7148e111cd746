import { heldSpec, releasedSpec } from '../../kube/lease';
import { type Lease, type ObjectRef, apiVersionOf, keyOf, leases } from '../../kube/resource';
import type { Clock } from '../../runtime/clock';
import type { Settings } from '../settings';

export interface LeaseWrite {
  readonly verb: 'create' | 'update' | 'patch';
  /** The version that the write is conditional on. */
  readonly resourceVersion?: string | undefined;
  readonly spec: NonNullable<Lease['spec']>;
}

/** The controller's last renewal of a Lease that it leads by. */
export interface Lead {
  readonly seconds: number;
  readonly renewedAt: number;
}

/** The election Leases as the controller is shown them. They exist in this sidecar alone, so every replica wins. */
export class LocalLeases {
  private readonly held = new Map<string, Lead & { readonly lease: Lease }>();
  private version = 0;

  constructor(
    private readonly clock: Clock,
    private readonly settings: Settings,
  ) {}

  get leads(): Lead[] {
    return [...this.held.values()];
  }

  isHeld(ref: ObjectRef): boolean {
    return this.held.has(keyOf(ref));
  }

  read(ref: ObjectRef): Lease {
    const { acquireTime } = heldSpec(undefined, '', 1, new Date(0));
    const free = releasedSpec({ acquireTime, leaseTransitions: 0 }, new Date(0));
    return this.held.get(keyOf(ref))?.lease ?? this.leaseOf(ref, free);
  }

  /** The Lease as a controller sees it that may not lead yet: just renewed, by somebody else. */
  readAsHeldBy(ref: ObjectRef, holder: string): Lease {
    return this.leaseOf(ref, heldSpec(undefined, holder, this.settings.leaseDurationSeconds, this.clock.date()));
  }

  write(ref: ObjectRef, { verb, resourceVersion, spec }: LeaseWrite): Lease | 'Conflict' {
    const key = keyOf(ref);
    const current = this.held.get(key)?.lease.metadata.resourceVersion;
    if (current && (verb === 'create' || (resourceVersion && resourceVersion !== current))) return 'Conflict';
    const lease = this.leaseOf(ref, spec, ++this.version);
    const seconds = spec.leaseDurationSeconds ?? this.settings.leaseDurationSeconds;
    if (spec.holderIdentity) this.held.set(key, { lease, seconds, renewedAt: this.clock.now() });
    else this.held.delete(key);
    return lease;
  }

  /** For a process that had ended by then, so that the next one need not wait for its Leases to expire. */
  releaseUpTo(moment: number): void {
    for (const [key, { renewedAt }] of this.held) if (renewedAt <= moment) this.held.delete(key);
  }

  private leaseOf({ namespace, name }: ObjectRef, spec: Lease['spec'], version = 0): Lease {
    const metadata = { namespace, name, uid: this.settings.podUid, resourceVersion: `${version + 1}` };
    return { apiVersion: apiVersionOf(leases), kind: leases.kind, metadata, spec };
  }
}
