/** Declarations of kinds, which serve both a controller and its ring. */
import type { KubeObject, Resource } from '../../kube/resource';

/** A `Resource` that the constructs take too, as it is an `IApiResource` of cdk8s-plus. */
export interface DefinedResource<T extends object = KubeObject> extends Resource<T> {
  readonly apiGroup: string;
  readonly resourceType: string;
}

/** Declares a kind once, for the controller and for its ring. */
export function defineResource<T extends object = KubeObject>(resource: Resource<T>): DefinedResource<T> {
  return { ...resource, apiGroup: resource.group, resourceType: resource.resource };
}

/** A model of `@kubernetes/client-node` as the API server sends it, where times are strings. */
export type Json<T> = T extends Date ? string : T extends object ? { [K in keyof T]: Json<T[K]> } : T;

/** An object of that model that is stored, and so has a name and a uid. */
export type Stored<Model> = Omit<Json<Model>, 'metadata'> & KubeObject;

/** What the server returns has all of its metadata, whatever type the resource was declared with. */
export const asStored = <T extends object>(resource: Resource<T>) => resource as Resource<T & KubeObject>;
