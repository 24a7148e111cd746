/** The writes to the object that is being reconciled. */
import type { KubeClient } from '../../kube/client';
import { isConflict, unlessNotFound } from '../../kube/errors';
import { type KubeObject, type ObjectRef, type Resource, versionOf } from '../../kube/resource';
import { type Condition, type ConditionUpdate, withCondition } from './conditions';

type WithConditions = KubeObject & { readonly status?: { readonly conditions?: readonly Condition[] } };
type Patch = { readonly metadata?: object; readonly status?: object };

export interface WriteListener {
  wrote(written: KubeObject, isStatus: boolean): void;
  deleted(resource: Resource<object>, ref: ObjectRef): void;
}

const ATTEMPTS = 5;

export class Subject {
  /** @param latest - the newest state that is known, which may be newer than `object` */
  constructor(
    private readonly client: KubeClient,
    readonly resource: Resource,
    readonly object: KubeObject,
    private latest: WithConditions,
    readonly listener?: WriteListener,
  ) {}

  /** Call it with the answer to every write of the reconcile. */
  wrote<T extends KubeObject>(written: T, isStatus = false): T {
    const { uid } = this.object.metadata;
    if (written.metadata.uid === uid && versionOf(written.metadata) >= versionOf(this.latest.metadata)) {
      this.latest = written;
    }
    this.listener?.wrote(written, isStatus);
    return written;
  }

  async patchStatus(status: object): Promise<void> {
    await this.patch({ status });
  }

  /** Its `observedGeneration` is that of the object as the reconcile got it. */
  setCondition(update: ConditionUpdate): Promise<void> {
    return this.replaceList(({ status }) => {
      const conditions = withCondition(status?.conditions ?? [], update, this.object.metadata.generation, new Date());
      return conditions && { status: { conditions } };
    });
  }

  addFinalizer(name: string): Promise<void> {
    return this.replaceList(({ metadata: { finalizers = [] } }) =>
      finalizers.includes(name) ? undefined : { metadata: { finalizers: [...finalizers, name] } },
    );
  }

  async removeFinalizer(name: string): Promise<void> {
    const without = ({ metadata: { finalizers = [] } }: KubeObject) =>
      finalizers.includes(name) ? { metadata: { finalizers: finalizers.filter((each) => each !== name) } } : undefined;
    await unlessNotFound(this.replaceList(without));
  }

  /** A merge patch replaces a list whole, so it is conditional, or it would drop what others have added. */
  private async replaceList(patchFor: (latest: WithConditions) => Patch | undefined): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      const patch = patchFor(this.latest);
      if (!patch) return;
      try {
        await this.patch(patch, this.latest.metadata.resourceVersion);
        return;
      } catch (error) {
        if (!isConflict(error) || attempt === ATTEMPTS) throw error;
        this.latest = await this.client.get(this.resource, this.object.metadata);
      }
    }
  }

  private async patch({ metadata, status }: Patch, resourceVersion?: string): Promise<void> {
    const { client, resource, object } = this;
    // The uid keeps the write off a new object of the same name.
    const body = { metadata: { ...metadata, uid: object.metadata.uid, resourceVersion }, status };
    this.wrote(await client.patch(resource, object.metadata, body, status && 'status'), status !== undefined);
  }
}
