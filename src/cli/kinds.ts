/** How the kinds of ring differ, as far as the commands care. They ask this, and not the spec. */
import type { ResolvedRing } from '../api/ring/resolved';

export interface RingKind {
  /** Each namespace is on one shard. */
  readonly placesNamespaces: boolean;
  /** Objects carry their shard's label, which a webhook gives them. */
  readonly labelsObjects: boolean;
  /** Each pod has a sidecar. */
  readonly hasSidecars: boolean;
  /** Shards outlive their pods. The ring's status names them, and its shard map says which namespaces each has. */
  readonly hasMap: boolean;
  /** Each object is on the shard of its root. The commands then treat a root as they would a namespace. */
  readonly placesRoots: boolean;
  /** The sidecars only record what the controller does. */
  readonly observes: boolean;
}

const NONE = {
  placesNamespaces: false,
  placesRoots: false,
  labelsObjects: false,
  hasSidecars: false,
  hasMap: false,
  observes: false,
};
const KINDS = {
  byObject: { ...NONE, labelsObjects: true },
  byNamespace: { ...NONE, placesNamespaces: true, labelsObjects: true },
  sidecar: { ...NONE, placesNamespaces: true, hasSidecars: true, hasMap: true },
  sidecarByObject: { ...NONE, placesRoots: true, hasSidecars: true, hasMap: true },
  observing: { ...NONE, hasSidecars: true, observes: true },
};

export function kindOf({ spec: { sidecar }, sharding }: ResolvedRing): RingKind {
  if (sidecar?.observe) return KINDS.observing;
  if (sidecar) return sharding.key === 'Object' ? KINDS.sidecarByObject : KINDS.sidecar;
  return sharding.key === 'Object' ? KINDS.byObject : KINDS.byNamespace;
}

/** What the ring places, as a noun. */
export const unitOf = ({ placesRoots }: RingKind): string => (placesRoots ? 'root' : 'namespace');

export function checkIsSteered({ name, kind }: { name: string; kind: RingKind }, ignored: string): void {
  if (kind.observes) throw new Error(`ring ${name} places nothing: turn its sidecar.observe off`);
  if (!kind.placesNamespaces && !kind.hasMap)
    throw new Error(`ring ${name} ignores ${ignored}: set its spec.sharding.key to Namespace`);
}
