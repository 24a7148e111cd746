/** Tracks what an app may have only once, by a key such as `Namespace/web`. */
import { ApiObject } from 'cdk8s';
import type { IConstruct } from 'constructs';
import { appState } from './app-state';

class Registry {
  readonly owners = new Map<string, IConstruct>();
}

/** Returns the construct that is registered under `key`. If there is none yet, `create` makes it. */
export function getOrCreate(scope: IConstruct, key: string, create: () => IConstruct): IConstruct {
  const { owners } = appState(scope, Registry);
  const owner = owners.get(key) ?? create();
  owners.set(key, owner);
  return owner;
}

/** Registers `construct` under `key`. If another construct was there first, returns that one. */
export function register(construct: IConstruct, key: string): IConstruct | undefined {
  const owner = getOrCreate(construct, key, () => construct);
  return owner === construct ? undefined : owner;
}

export function findObject(scope: IConstruct, key: string): ApiObject | undefined {
  const owner = appState(scope, Registry).owners.get(key);
  return owner && ApiObject.of(owner);
}
