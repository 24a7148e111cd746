/** Every kind of ring. */
import type { ResolvedRing } from '../api/ring/resolved';
import { type Runnable, runAll } from '../runtime/runnable';
import type { Context } from './context';
import { byNamespace } from './namespaces/kind';
import { byObject } from './objects/kind';
import type { AdmissionCaches, RingKind } from './ring-kind';
import { bySidecar } from './sidecars/kind';
import type { Admission } from './webhook/review';

/** The first that matches. */
const KINDS: readonly RingKind[] = [bySidecar, byNamespace, byObject];

export function kindOf(ring: ResolvedRing): RingKind {
  const kind = KINDS.find((candidate) => candidate.matches(ring));
  if (!kind) throw new Error(`ring ${ring.name} is of no known kind`);
  return kind;
}

/** Gives each request to the admission of its ring's kind. */
export function admissionOfAllKinds(context: Context, caches: AdmissionCaches): Admission & Runnable {
  const admissions = new Map(KINDS.map((kind) => [kind, kind.admission(context, caches)]));
  return {
    run: (signal) => runAll(signal, [...admissions.values()]),
    admit: (ring, request) => admissions.get(kindOf(ring))?.admit(ring, request) ?? { changes: {} },
  };
}
