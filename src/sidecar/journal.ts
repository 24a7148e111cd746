/** What a sidecar has decided for its pod. It outlasts a restart of the container, so that the next sidecar decides alike. */

import type { ObjectRef } from '../kube/resource';

export interface TakenView {
  readonly shard: string;
  /** Of the map's ConfigMap. */
  readonly uid: string;
  readonly data: Readonly<Record<string, string>>;
}

export type Entry =
  /** The controller may start. */
  | { readonly view: TakenView }
  /** The claim was checked against the map. */
  | { readonly hasClaimed: true }
  | { readonly namespace: string; readonly isShown: boolean }
  /** The controller has stood as a candidate for this Lease, by its key. */
  | { readonly candidacy: string }
  /** The ring holds this Lease for the controller. */
  | { readonly election: ObjectRef };

export interface Journal {
  /** Those of earlier sidecars of this pod. */
  readonly earlier: readonly Entry[];
  append(entry: Entry): void;
}
