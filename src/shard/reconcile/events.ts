/** Records Events about the objects that a controller reconciles. */
import { createHash } from 'node:crypto';
import type { KubeClient } from '../../kube/client';
import { isConflict, isNotFound } from '../../kube/errors';
import { type KubeObject, type Resource, apiVersionOf, events } from '../../kube/resource';
import { timestampOf } from './conditions';

/** What `kubectl describe` shows of an object's history. */
export interface EventOptions {
  /** @default "Normal" */
  readonly type?: 'Normal' | 'Warning';
  /** One word in CamelCase. */
  readonly reason: string;
  readonly message: string;
}

const REMEMBERED = 4096;
const LONGEST_MESSAGE = 1024;

/** An Event that repeats is one object with a count, so that a failing reconcile does not fill etcd. */
export class EventRecorder {
  /** By the Event's name, the least recent first. */
  private readonly counts = new Map<string, number>();

  constructor(
    private readonly component: string,
    private readonly instance: string,
  ) {}

  async record(client: KubeClient, resource: Resource, { metadata }: KubeObject, event: EventOptions): Promise<void> {
    const { type = 'Normal', reason } = event;
    const message = event.message.slice(0, LONGEST_MESSAGE);
    const { name, namespace, uid } = metadata;
    const hash = createHash('sha256').update([this.instance, uid, type, reason, message].join('\n')).digest('hex');
    const ref = { namespace: namespace ?? 'default', name: `${resource.kind.toLowerCase()}.${hash.slice(0, 24)}` };
    const repeat = { count: this.count(ref.name), lastTimestamp: timestampOf(new Date()) };
    const whole = {
      ...repeat,
      metadata: ref,
      involvedObject: { apiVersion: apiVersionOf(resource), kind: resource.kind, namespace, name, uid },
      type,
      reason,
      message,
      firstTimestamp: repeat.lastTimestamp,
      source: { component: this.component },
      reportingInstance: this.instance,
    };
    const create = () => client.create(events, whole);
    const update = () => client.patch(events, ref, repeat);
    try {
      await (repeat.count === 1 ? create() : update());
    } catch (error) {
      // It has expired, or it is from before a restart.
      if (isNotFound(error) && repeat.count > 1) await create();
      else if (isConflict(error)) await update();
      else throw error;
    }
  }

  private count(name: string): number {
    const count = (this.counts.get(name) ?? 0) + 1;
    this.counts.delete(name);
    this.counts.set(name, count);
    const [oldest = ''] = this.counts.keys();
    if (this.counts.size > REMEMBERED) this.counts.delete(oldest);
    return count;
  }
}
