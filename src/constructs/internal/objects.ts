/** The classes that the constructs create their Kubernetes objects from. */
import { ApiObject, JsonPatch } from 'cdk8s';
import { k8s } from 'cdk8s-plus-28';
import type { Construct } from 'constructs';
import * as sharding from '../../../imports/sharding.timebertt.dev';
import { quoteAmbiguousStrings } from './workarounds/yaml-quoting';

export interface NamespacedName {
  readonly namespace: string;
  readonly name: string;
}

type ObjectClass<Props> = new (scope: Construct, id: string, props: Props) => ApiObject;

const preparations = new WeakMap<ApiObject, () => void>();

/**
 * Runs a check that may throw, before one of our objects is rendered. From inside a `Lazy`, cdk8s would put the wrong
 * path before the error.
 */
export function beforeRender(object: ApiObject, prepare: () => void): void {
  preparations.set(object, prepare);
}

function withQuoting<Props>(base: ObjectClass<Props>): ObjectClass<Props> {
  const quoting = class extends base {
    override toJson(): unknown {
      preparations.get(this)?.();
      return quoteAmbiguousStrings(this, super.toJson());
    }
  };
  // Programs tell these classes apart by name, because cdk8s makes `instanceof` true for any ApiObject.
  return Object.defineProperty(quoting, 'name', { value: base.name });
}

/** cdk8s's own classes, extended so that strings such as `0o12` reach the API server as strings. */
export const Kube = {
  /** For a kind that has no generated class. */
  ApiObject: withQuoting(ApiObject),
  ConfigMap: withQuoting(k8s.KubeConfigMap),
  ControllerRing: withQuoting(sharding.ControllerRing),
  Deployment: withQuoting(k8s.KubeDeployment),
  HorizontalPodAutoscaler: withQuoting(k8s.KubeHorizontalPodAutoscalerV2),
  Namespace: withQuoting(k8s.KubeNamespace),
  NetworkPolicy: withQuoting(k8s.KubeNetworkPolicy),
  PodDisruptionBudget: withQuoting(k8s.KubePodDisruptionBudget),
  Service: withQuoting(k8s.KubeService),
  ServiceAccount: withQuoting(k8s.KubeServiceAccount),
};

/** `instanceof` cannot tell, as cdk8s makes it true for any ApiObject. */
export const isOurs = (object: ApiObject): boolean => Object.values<unknown>(Kube).includes(object.constructor);

/** Removes the chart's namespace, which cdk8s sets on every object. */
export function clusterScoped(object: ApiObject): ApiObject {
  if (object.metadata.namespace !== undefined) object.addJsonPatch(JsonPatch.remove('/metadata/namespace'));
  return object;
}
