/** How the kinds of ring differ, as far as the commands care. They ask this, and not the spec. */
import type { ResolvedRing } from '../api/ring/resolved';

export interface RingKind {
  /** The label on a Namespace says which shard has it. */
  readonly placesNamespaces: boolean;
  /** Objects carry their shard's label, which a webhook gives them. */
  readonly labelsObjects: boolean;
  /** Each shard's Lease has a sidecar's report, and a live shard gives up a namespace only with its pod. */
  readonly hasSidecars: boolean;
  /** The sidecars only record what the controller does. */
  readonly observes: boolean;
}

const KINDS = {
  byObject: { placesNamespaces: false, labelsObjects: true, hasSidecars: false, observes: false },
  byNamespace: { placesNamespaces: true, labelsObjects: true, hasSidecars: false, observes: false },
  sidecar: { placesNamespaces: true, labelsObjects: false, hasSidecars: true, observes: false },
  observing: { placesNamespaces: false, labelsObjects: false, hasSidecars: true, observes: true },
} as const;

export function kindOf({ spec: { sidecar }, sharding }: ResolvedRing): RingKind {
  if (sidecar) return sidecar.observe ? KINDS.observing : KINDS.sidecar;
  return sharding.key === 'Object' ? KINDS.byObject : KINDS.byNamespace;
}

export function checkPlacesNamespaces({ name, kind }: { name: string; kind: RingKind }, ignored: string): void {
  if (kind.observes) throw new Error(`ring ${name} places nothing: turn its sidecar.observe off`);
  if (!kind.placesNamespaces)
    throw new Error(`ring ${name} ignores ${ignored}: set its spec.sharding.key to Namespace`);
}
