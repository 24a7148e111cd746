/** What a user says about a controller. */
import * as z from 'zod';
import { dnsLabel, labelKey } from '../../api/names';
import { resourceId } from '../../api/ring/schema';
import { quote, validate } from '../../api/validation';
import type { KubeObject, Resource } from '../../kube/resource';
import type { ReconcileContext, StatusPatch } from './context';
import type { Predicate } from '../triggers/predicates';
import type { Watch } from '../triggers/watches';

export interface ReconcileResult {
  /** Reconcile again after this long, even if nothing changes. */
  readonly requeueAfterMs?: number;
}

/** Cleanup that has to happen before an object goes. */
export interface Finalizer<T extends KubeObject, Status extends object = StatusPatch<T>> {
  /** Such as `example.com/cleanup`. It is added before the first reconcile. */
  readonly name: string;
  /**
   * Runs in place of `reconcile` once the object is being deleted, and maybe more than once. The finalizer is removed
   * when this returns, unless it asks to be run again.
   */
  cleanup(object: T, context: ReconcileContext<Status>): Promise<ReconcileResult | undefined> | Promise<void>;
}

export interface ControllerOptions<T extends KubeObject, Status extends object = StatusPatch<T>> {
  /** What it creates. A change to such an object reconciles its owner. */
  readonly owns?: readonly Resource<object>[];
  /** What else it depends on, or reads from the cache. Make each entry with `watch`. */
  readonly watches?: readonly Watch[];
  /**
   * Which updates of the object itself are reconciled, such as `generationChanged`. The start of its deletion always is.
   * @default - all
   */
  readonly predicate?: Predicate<T>;
  /** @default - none: `reconcile` also gets objects that are being deleted */
  readonly finalizer?: Finalizer<T, Status>;
  /**
   * How many objects may be reconciled at once.
   * @default 5
   */
  readonly concurrency?: number;
  /**
   * When to abort a reconcile, and retry it with backoff. One that ignores its signal for 2 s more is given up: it can
   * no longer use its context, but may still run while the object is reconciled again, here or on another shard.
   * @default - no limit
   */
  readonly timeoutMs?: number;
  /**
   * When a reconcile that is still running is logged, and counted as slow.
   * @default 30000
   */
  readonly slowAfterMs?: number;
  /** Brings the world in line with the object, which it must not modify. If it throws, it is retried with backoff. */
  reconcile(object: T, context: ReconcileContext<Status>): Promise<ReconcileResult | undefined> | Promise<void>;
}

const milliseconds = z.number().positive('use a number of milliseconds above 0').optional();
const options = z.object({
  timeoutMs: milliseconds,
  slowAfterMs: milliseconds,
  finalizer: z
    .object({ name: labelKey.includes('/', 'start it with a domain, as in "example.com/cleanup"') })
    .optional(),
  watches: z
    .array(z.object({ resource: z.object({}, 'use watch(resource, options)'), namespace: dnsLabel.optional() }))
    .optional(),
});

/** Returns them without the type of the objects, which only the user's functions need. */
export function checkedOptions<T extends KubeObject, Status extends object>(
  resource: Resource<object>,
  given: ControllerOptions<T, Status>,
): ControllerOptions<KubeObject> {
  const id = resourceId(resource);
  const { concurrency = 1, watches = [] } = given;
  if (!Number.isInteger(concurrency) || concurrency < 1) {
    throw new Error(`the concurrency of ${id} is ${quote(concurrency)}: use a whole number from 1`);
  }
  validate(options, given, id);
  const unscoped = watches.find((each) => each.namespace !== undefined && each.resource.namespaced === false);
  if (unscoped) throw new Error(`${resourceId(unscoped.resource)} is cluster-scoped: watch it without a namespace`);
  return given as unknown as ControllerOptions<KubeObject>;
}
