/** What the Kubernetes objects of all constructs have in common. */
import { createHash } from 'node:crypto';
import { ApiObject } from 'cdk8s';
import { k8s } from 'cdk8s-plus-28';
import type { Construct, IConstruct } from 'constructs';
import { FOUNDATION } from './gitops';

export const sha256 = (content: string | Uint8Array): string => createHash('sha256').update(content).digest('hex');

/** cdk8s gives every object its chart's namespace. */
export function clusterScoped<T extends ApiObject>(object: T): T {
  amend(object, (manifest) => delete (manifest as { metadata: { namespace?: string } }).metadata.namespace);
  return object;
}

/** Changes an object's manifest each time it is rendered. Unlike a JSON patch, `change` sees what is there. */
export function amend(object: ApiObject, change: (manifest: unknown) => void): void {
  const render = object.toJson.bind(object) as () => unknown;
  object.toJson = () => {
    const manifest = render();
    change(manifest);
    return manifest;
  };
}

const shared = new WeakMap<IConstruct, Map<string, IConstruct>>();

/** The construct that first claimed this key in the app. */
export function claim(scope: Construct, key: string, create: () => IConstruct = () => scope): IConstruct {
  const { root } = scope.node;
  const claims = shared.get(root) ?? new Map<string, IConstruct>();
  const owner = claims.get(key) ?? create();
  shared.set(root, claims.set(key, owner));
  return owner;
}

/** The object that has claimed this key in the app, if any has. */
export function claimed(scope: IConstruct, key: string): ApiObject | undefined {
  const owner = shared.get(scope.node.root)?.get(key);
  return owner && ApiObject.of(owner);
}

/** One object for each Namespace of an app: two copies would fight in a GitOps tool. */
export function ensureNamespace(scope: Construct, name: string): void {
  if (name === 'default' || name.startsWith('kube-')) return;
  claim(scope, `Namespace/${name}`, () =>
    clusterScoped(new k8s.KubeNamespace(scope, 'Namespace', { metadata: { name, annotations: FOUNDATION } })),
  );
}
