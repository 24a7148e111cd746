import type { ApiObject } from 'cdk8s';
import { Construct } from 'constructs';
import { RING_CRD_NAME, ringCrdSpec } from '../../api/crd';
import { applyAfter } from '../internal/apply-order';
import { APPLY_FIRST_AND_KEEP } from '../internal/gitops';
import { Kube, clusterScoped } from '../internal/objects';
import { refuse } from '../internal/props';
import { findObject, register } from '../internal/registry';

/** The ControllerRing CustomResourceDefinition, for a chart of its own. `Sharder` includes one unless told not to. */
export class ControllerRingCrd extends Construct {
  readonly apiObject: ApiObject;

  constructor(scope: Construct, id: string) {
    super(scope, id);
    const existing = register(this, RING_CRD_NAME);
    if (existing) {
      refuse(this, `${existing.node.path} emits the CRD already: keep one, and give the Sharder createCrd: false`);
    }
    // Not KubeCustomResourceDefinition, which drops every x-kubernetes-* key.
    this.apiObject = clusterScoped(
      new Kube.ApiObject(this, 'Resource', {
        apiVersion: 'apiextensions.k8s.io/v1',
        kind: 'CustomResourceDefinition',
        metadata: { name: RING_CRD_NAME, annotations: APPLY_FIRST_AND_KEEP },
        spec: ringCrdSpec(),
      }),
    );
  }
}

/** @internal */
export function applyAfterCrd(object: ApiObject): void {
  applyAfter(object, () => findObject(object, RING_CRD_NAME));
}
