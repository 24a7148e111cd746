import type { IConstruct } from 'constructs';

/** Keeps the state in a private field, because it has cycles and programs may print the App's metadata as JSON. */
class Hidden {
  readonly #state: object;

  constructor(state: object) {
    this.#state = state;
  }

  get state(): object {
    return this.#state;
  }
}

/**
 * The one instance of `type` for the app that `scope` is in, created on first use. It is kept in the metadata of the
 * App, because a singleton construct would show up among the user's charts.
 */
export function appState<T extends object>(scope: IConstruct, type: new (app: IConstruct) => T): T {
  const app = scope.node.root;
  for (const { data } of app.node.metadata) if (data instanceof Hidden && data.state instanceof type) return data.state;
  const state = new type(app);
  app.node.addMetadata(`cdk8s-controller-sharding:${type.name}`, new Hidden(state));
  return state;
}
