import { ApiObject } from 'cdk8s';
import { Construct } from 'constructs';
import { RING_CRD_NAME, ringCrdSpec } from '../../api/crd';
import { FOUNDATION } from '../internal/gitops';
import { claim, claimed, clusterScoped } from '../internal/objects';
import { comesAfter } from '../internal/apply-order';
import { refuse } from '../internal/props';

/** The ControllerRing CustomResourceDefinition, for a chart of its own. `Sharder` includes one unless told not to. */
export class ControllerRingCrd extends Construct {
  readonly apiObject: ApiObject;

  constructor(scope: Construct, id: string) {
    super(scope, id);
    const rival = claim(this, RING_CRD_NAME);
    if (rival !== this) {
      refuse(this, `${rival.node.path} emits the CRD already: keep one, and give the Sharder createCrd: false`);
    }
    // Not KubeCustomResourceDefinition, which drops every x-kubernetes-* key.
    this.apiObject = clusterScoped(
      new ApiObject(this, 'Resource', {
        apiVersion: 'apiextensions.k8s.io/v1',
        kind: 'CustomResourceDefinition',
        metadata: { name: RING_CRD_NAME, annotations: FOUNDATION },
        spec: ringCrdSpec(),
      }),
    );
  }
}

/** @internal */
export function comesAfterCrd(object: ApiObject): void {
  comesAfter(object, () => claimed(object, RING_CRD_NAME));
}
