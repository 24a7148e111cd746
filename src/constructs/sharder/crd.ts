import type { ApiObject } from 'cdk8s';
import { Construct, type IConstruct } from 'constructs';
import { RING_CRD_NAME, ringCrdSpec } from '../../api/ring/crd';
import { applyAfter } from '../internal/apply-order';
import { APPLY_FIRST_AND_KEEP } from '../internal/gitops';
import { Kube, clusterScoped } from '../internal/objects';
import { refuse } from '../internal/props';
import { allRegistered, findObject, findRegistered, register } from '../internal/registry';
import { protectOutput } from '../output/files';
import { letHelmInstallFirst } from '../output/helm';

/** The keys under which a cluster's sharder and its first ring are registered. */
export const [SHARDER, FIRST_RING] = ['Sharder', 'ControllerRing'];

/** The ControllerRing CustomResourceDefinition, for a chart of its own. `Sharder` includes one unless told not to. */
export class ControllerRingCrd extends Construct {
  readonly apiObject: ApiObject;

  constructor(scope: Construct, id: string) {
    super(scope, id);
    protectOutput(this);
    const existing = register(this, RING_CRD_NAME);
    if (existing) refuse(this, duplicateOf(existing));
    this.node.addValidation({ validate: () => this.findDuplicate().map(duplicateOf) });
    // Not KubeCustomResourceDefinition, which drops every x-kubernetes-* key.
    this.apiObject = clusterScoped(
      new Kube.ApiObject(this, 'Resource', {
        apiVersion: 'apiextensions.k8s.io/v1',
        kind: 'CustomResourceDefinition',
        metadata: { name: RING_CRD_NAME, annotations: APPLY_FIRST_AND_KEEP },
        spec: ringCrdSpec(),
      }),
    );
    letHelmInstallFirst(this.apiObject, () => findRegistered(this, FIRST_RING) !== undefined);
  }

  /**
   * A second CRD in a chart of its own may stand for another cluster. It is a duplicate if nothing else has joined that
   * cluster.
   */
  private findDuplicate(): IConstruct[] {
    if (findRegistered(this, SHARDER) ?? findRegistered(this, FIRST_RING)) return [];
    const others = allRegistered(this, SHARDER).flatMap((sharder) => findRegistered(sharder, RING_CRD_NAME) ?? []);
    return others.slice(0, 1);
  }
}

const duplicateOf = ({ node }: IConstruct) =>
  `${node.path} emits the CRD already: keep one, and give the Sharder createCrd: false`;

/** @internal */
export function applyAfterCrd(object: ApiObject): void {
  applyAfter(object, () => findObject(object, RING_CRD_NAME));
}
