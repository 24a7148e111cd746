/** The part of the Kubernetes API that the sharder uses. */
import type { ApiRequest } from '../../../src/kube/api';
import { ApiError } from '../../../src/kube/errors';
import { KINDS, SHARDER_USER } from '../names';
import type { Cluster } from './cluster';
import { merged, refusal } from './store';

export interface Call extends Pick<ApiRequest, 'method' | 'path'> {
  readonly query: NonNullable<ApiRequest['query']>;
  readonly body: any;
  /** Empty for discovery. */
  readonly resource: string;
  readonly namespace?: string;
  readonly name?: string;
  readonly subresource?: string;
}

export function parseCall({ method, path, query = {}, body }: ApiRequest): Call {
  const parts = path.split('/').slice(path.startsWith('/apis') ? 4 : 3);
  const namespace = parts[0] === 'namespaces' && parts.length > 2 ? parts.splice(0, 2)[1] : undefined;
  const [resource = '', name, subresource] = parts;
  return {
    method,
    path,
    query,
    body: body && JSON.parse(JSON.stringify(body)),
    resource,
    namespace,
    name,
    subresource,
  };
}

export function answer(world: Cluster, call: Call): unknown {
  const { store, settings } = world;
  const { method, resource, namespace, name, body } = call;
  const ref = { namespace, name: name! };
  const injected = world.refuses(call);
  if (injected) throw injected;
  if (!resource) return discovery(call.path);
  if (resource === 'selfsubjectreviews') return { status: { userInfo: { username: SHARDER_USER } } };
  if (resource === 'selfsubjectaccessreviews') {
    const { verb, resource: asked } = body.spec.resourceAttributes;
    return { status: { allowed: settings.mayWatch !== false || verb !== 'watch' || !(asked in KINDS) } };
  }
  if (resource === 'pods' && method !== 'GET') return world.evict(call);
  if (resource === 'controllerrings' && call.query.dryRun) return answerProbe(world);
  switch (method) {
    case 'POST':
      return store.create(resource, body);
    case 'PUT':
      return store.replace(resource, body);
    case 'PATCH':
      return patch(world, call);
    case 'DELETE':
      return store.delete(resource, { ...ref, ...body.preconditions });
  }
  if (!name) {
    return { items: store.list(resource).filter(matcherOf(call)), metadata: { resourceVersion: `${store.version}` } };
  }
  const object = store.get(resource, ref);
  if (!object) throw refusal(404, 'NotFound');
  return object;
}

function patch({ store }: Cluster, { resource, namespace, name, query, body }: Call): unknown {
  const ref = { namespace, name: name! };
  const stored = store.get(resource, ref);
  // A server-side apply, which the sharder uses only to create.
  if (!stored && query.fieldManager) return store.create(resource, body);
  const merge = stored && Array.isArray(body) ? asMergePatch(stored, body) : body;
  return stored && query.dryRun ? merged(stored, merge) : store.patch(resource, ref, merge);
}

/** Of a JSON patch that tests the metadata, and changes labels or annotations. */
function asMergePatch({ metadata }: any, operations: any[]): object {
  const changes = {};
  for (const { op, path, value = null } of operations) {
    const [field, escaped] = path.split('/').slice(2);
    const key = escaped?.replaceAll('~1', '/');
    if (op === 'test' && ((key ? metadata[field]?.[key] : metadata[field]) ?? null) !== value)
      throw refusal(422, 'Invalid');
    if (op !== 'test' && key) changes[field] = { ...changes[field], [key]: value };
  }
  return { metadata: changes };
}

/** A dry run on a ring is the sharder's probe of the webhook. */
function answerProbe({ isWebhookReachable }: Cluster): object {
  if (isWebhookReachable) return {};
  const message = 'failed calling webhook "probe.sharding.timebertt.dev": connection refused';
  throw new ApiError('REQUEST', 500, { reason: 'InternalError', message });
}

export function discovery(path: string): object {
  if (/^\/apis\/[^/]+$/.test(path)) return { versions: [{ version: 'v1' }] };
  return { resources: Object.entries(KINDS).map(([name, { kind }]) => ({ name, kind, namespaced: true })) };
}

/** Whether an object is in a list or a watch. The sharder's selectors have one term each. */
export function matcherOf({ namespace, query }: Call): (object: any) => boolean {
  const name = (query.fieldSelector as string | undefined)?.replace('metadata.name=', '');
  const hasLabels = labelMatcher(String(query.labelSelector ?? ''));
  return (object) =>
    !!object &&
    (!namespace || object.metadata.namespace === namespace) &&
    (!name || object.metadata.name === name) &&
    hasLabels(object.metadata.labels ?? {});
}

function labelMatcher(selector: string): (labels: Record<string, string>) => boolean {
  if (!selector) return () => true;
  const [, not, key, value, excluded] = /^(!?)([\w./-]+)(?:=([\w.-]*)| notin \((.*)\))?$/.exec(selector)!;
  if (excluded !== undefined) return (labels) => !excluded.split(',').includes(labels[key]);
  return (labels) => (value === undefined ? key in labels === !not : labels[key] === value);
}
