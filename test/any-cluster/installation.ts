/** Creates a run's objects, and deletes them again. It never changes or deletes an object that it did not create. */
import { setTimeout as sleep } from 'node:timers/promises';
import { webhookConfigurationName } from '../../src/api/labels';
import type { KubeClient } from '../../src/kube/client';
import { messageOf, unlessNotFound } from '../../src/kube/errors';
import { type Resource, groupOf, pathOf, webhookConfigurations } from '../../src/kube/resource';
import { RUN_LABEL } from './manifests';

export const resourceOf = (apiVersion: string, kind: string): Resource<any> => ({
  group: groupOf(apiVersion),
  version: apiVersion.split('/').at(-1)!,
  resource: `${kind.toLowerCase()}s`,
  kind,
});

export const crds = resourceOf('apiextensions.k8s.io/v1', 'CustomResourceDefinition');
export const deployments = resourceOf('apps/v1', 'Deployment');
export const pods = resourceOf('v1', 'Pod');
export const rings = resourceOf('sharding.timebertt.dev/v1alpha1', 'ControllerRing');

const POLL_MS = 500;
/** A namespace can take this long to go, however short the other waits are. */
const LEAST_CLEANUP_SECONDS = 120;

export class Installation {
  private readonly created: any[] = [];

  constructor(
    readonly client: KubeClient,
    readonly run: string,
    private readonly timeoutSeconds: number,
    private readonly stop: AbortSignal,
  ) {}

  /** Runs the check until it stops throwing. Ctrl-C ends the wait, unless it is one of the cleanup. */
  async until<T>(what: string, check: () => Promise<T>, stop: AbortSignal | null = this.stop): Promise<T> {
    const seconds = Math.max(this.timeoutSeconds, stop ? 0 : LEAST_CLEANUP_SECONDS);
    const deadline = performance.now() + seconds * 1000;
    for (; ; await sleep(POLL_MS)) {
      stop?.throwIfAborted();
      try {
        return await check();
      } catch (error) {
        if (performance.now() < deadline) continue;
        throw new Error(`waited ${seconds} s until ${what}: ${messageOf(error)}`, { cause: error });
      }
    }
  }

  /** A request is never cut short, so that no object can appear after the cleanup. */
  async create(manifests: any[]): Promise<void> {
    for (const { metadata, ...manifest } of manifests) {
      this.stop.throwIfAborted();
      const object = { ...manifest, metadata: { ...metadata, labels: { ...metadata.labels, [RUN_LABEL]: this.run } } };
      this.created.push(object);
      await this.client.create(resourceOf(object.apiVersion, object.kind), object);
      if (object.kind !== crds.kind) continue;
      const { group, versions, names } = object.spec;
      const served = { group, version: versions[0].name, resource: names.plural, kind: names.kind };
      await this.until(`${metadata.name} is served`, () => this.client.list(served));
    }
  }

  /** Deletes the Deployments that run so far, or those of one namespace, and waits for their pods to go. */
  stopPods(namespace?: string): Promise<void> {
    return this.delete(
      ({ kind, metadata }) => kind === 'Deployment' && metadata.namespace === (namespace ?? metadata.namespace),
    );
  }

  /** Goes on after a failure, and rejects at the end with what is left. */
  async remove(): Promise<void> {
    const problems: string[] = [];
    const steps = [
      () => this.stopPods(),
      () => this.removeRings(),
      // Some are in namespaces that stay: `default`, and that of the cluster's own sharder.
      () => this.delete(({ kind }) => kind === 'Role' || kind === 'RoleBinding'),
      // Whatever else has a namespace goes with it.
      () => this.delete(({ kind, metadata }) => !metadata.namespace && kind !== crds.kind && kind !== rings.kind),
      () => this.removeCrds(),
    ];
    for (const step of steps) await step().catch((error) => problems.push(messageOf(error)));
    if (problems.length > 0) throw new Error(problems.join('\n'));
  }

  private async removeRings(): Promise<void> {
    await this.delete(({ kind }) => kind === rings.kind);
    // The garbage collector would delete these too, but may not know of a new CRD yet.
    for (const { metadata } of this.created.filter(({ kind }) => kind === rings.kind)) {
      await unlessNotFound(
        this.client.delete(webhookConfigurations, { name: webhookConfigurationName(metadata.name) }),
      );
    }
  }

  /** Somebody may have created a ring of their own meanwhile, which would go with the CRD. */
  private async removeCrds(): Promise<void> {
    const hasRings = Boolean((await unlessNotFound(this.client.list(rings)))?.length);
    await this.delete(({ kind, spec }) => kind === crds.kind && !(hasRings && spec.names.kind === rings.kind));
  }

  private async delete(select: (manifest: any) => boolean): Promise<void> {
    const deleteOwn = async ({ apiVersion, kind, metadata }: any): Promise<string[]> => {
      const resource = resourceOf(apiVersion, kind);
      const stored = await unlessNotFound(this.client.get(resource, metadata));
      if (stored?.metadata.labels?.[RUN_LABEL] !== this.run) return [];
      const propagationPolicy = kind === 'Deployment' ? 'Foreground' : 'Background';
      const body = { preconditions: { uid: stored.metadata.uid }, propagationPolicy };
      if (!stored.metadata.deletionTimestamp) {
        await this.client.request({ method: 'DELETE', path: pathOf(resource, metadata), body });
      }
      return [`${kind} ${metadata.name}`];
    };
    const check = async () => {
      const left = (await Promise.all(this.created.filter(select).map(deleteOwn))).flat();
      if (left.length > 0) throw new Error(`these are left: ${left.join(', ')}`);
    };
    await this.until('its objects are deleted', check, null);
  }
}
