/** Compares a shard's controllers with its ring, since a difference otherwise shows only as work that is never done. */
import { RING_RESOURCE, type RingSpec, resourceId, ringSpec } from '../api/ring/schema';
import type { KubeClient } from '../kube/client';
import { messageOf } from '../kube/errors';
import type { KubeObject } from '../kube/resource';
import type { Logger } from '../runtime/log';
import type { Runnable } from '../runtime/runnable';
import type { Needs } from './cache/plan';

export function disagreements(ring: RingSpec['resources'], controllers: readonly Needs[]): string[] {
  const unreconciled = ring
    .map(resourceId)
    .filter((id) => !controllers.some(({ resource }) => resourceId(resource) === id))
    .map((id) => `the ring has ${id} among its resources, but no controller acknowledges its drains: add one`);
  return controllers
    .flatMap(({ resource, owns = [] }) => {
      const id = resourceId(resource);
      const entry = ring.find((main) => resourceId(main) === id);
      if (!entry) return `${id} has a controller, but is not among the ring's resources: add it there`;
      const [owned, controlled] = [owns.map(resourceId), (entry.controlledResources ?? []).map(resourceId)];
      return [
        ...owned
          .filter((child) => !controlled.includes(child))
          .map(
            (child) =>
              `the controller of ${id} owns ${child}, but the ring does not move those with it: add it to controls`,
          ),
        ...controlled
          .filter((child) => !owned.includes(child))
          .map((child) => `in the ring ${id} controls ${child}, but its changes reconcile nothing: add it to owns`),
      ];
    })
    .concat(unreconciled);
}

/** It only reports: during a rollout the ring and the controller may differ for a while. */
export function ringCheck(client: KubeClient, name: string, controllers: readonly Needs[], log: Logger): Runnable {
  return {
    async run(signal) {
      try {
        const ring = await client
          .scoped({ signal })
          .get<KubeObject & { spec?: Partial<RingSpec> }>(RING_RESOURCE, { name });
        const resources = ringSpec.shape.resources.parse(ring.spec?.resources);
        for (const problem of disagreements(resources, controllers)) {
          log.warn({ ring: name, problem }, 'the controller and its ring disagree');
        }
      } catch (error) {
        if (!signal.aborted) log.info({ error: messageOf(error) }, 'cannot compare the controller with its ring');
      }
    },
  };
}
