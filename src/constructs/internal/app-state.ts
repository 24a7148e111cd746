import type { IConstruct } from 'constructs';

/**
 * The one instance of `type` for the app that `scope` is in, created on first use. It is kept in the metadata of the
 * App, because a singleton construct would show up among the user's charts.
 */
export function appState<T extends object>(scope: IConstruct, type: new (app: IConstruct) => T): T {
  const app = scope.node.root;
  for (const { data } of app.node.metadata) if (data instanceof type) return data;
  const state = new type(app);
  app.node.addMetadata(`cdk8s-controller-sharding:${type.name}`, state);
  return state;
}
