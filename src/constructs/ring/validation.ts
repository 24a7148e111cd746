/** The checks of a ring that its schema cannot express. They are the same for props and for a manifest. */
import { isControlPlaneLease } from '../../api/control-plane';
import { NAMESPACE_NAME_LABEL } from '../../api/labels';
import { type GroupResource, type RingSpec, isByRoot, resourceId, shardingOf } from '../../api/ring/schema';
import { ANY } from '../../api/ring/sidecar';
import { ringResources } from '../../api/ring/topology';
import { quote } from '../../api/validation';
import { correctResource, isClusterScoped, isNamespaced } from './known-resources';

/** How errors name the parts of a spec: as props, or as the fields of a manifest. */
export interface Terms {
  readonly field: (name: string) => string;
  readonly resource: (resource: GroupResource) => string;
  readonly namespaceKey: string;
  readonly objectKey: string;
}

export function checkResource(where: string, given: GroupResource, terms: Terms): void {
  const meant = correctResource(given);
  if (meant?.group === given.group && meant.resource === given.resource) return;
  const fix = meant ? `use ${terms.resource(meant)}` : 'use the group and name that "kubectl api-resources" shows';
  throw new Error(`${where} is ${terms.resource(given)}, which no cluster serves: ${fix}`);
}

export function checkRing(spec: RingSpec, sharderNamespace: string, terms: Terms): void {
  const resources = terms.field('resources');
  refuseRepeats(resources, spec.resources);
  for (const [index, { controlledResources = [] }] of spec.resources.entries()) {
    refuseRepeats(`${resources}[${index}].${terms.field('controlledResources')}`, controlledResources);
  }
  const pools = (spec.pools ?? []).map(({ name }) => name);
  const repeated = pools.find((name, index) => pools.indexOf(name) !== index);
  if (repeated) throw new Error(`${terms.field('pools')} has ${quote(repeated)} twice: list it once`);
  if (spec.sidecar) checkSidecar(spec, terms);
  else checkSelector(spec, sharderNamespace, terms);
  checkShared(spec, terms);
  if (isByRoot(spec)) checkByRoot(spec, terms);
  else if (shardingOf(spec).key === 'Object') checkObjectKey(spec, terms);
  else checkNamespaceKey(spec, terms);
}

function refuseRepeats(where: string, resources: readonly GroupResource[]): void {
  const ids = resources.map(resourceId);
  const repeated = ids.find((id, index) => ids.indexOf(id) !== index);
  if (repeated) throw new Error(`${where} has ${repeated} twice: list it once`);
}

/** Only a selector that names these namespaces is an error. From any other, the Namespace key excludes them. */
function checkSelector(spec: RingSpec, sharderNamespace: string, { field }: Terms): void {
  const { matchLabels = {}, matchExpressions = [] } = spec.namespaceSelector ?? {};
  const named = matchExpressions
    .filter(({ key, operator }) => key === NAMESPACE_NAME_LABEL && operator === 'In')
    .flatMap(({ values = [] }) => values);
  for (const namespace of [sharderNamespace, 'kube-system']) {
    if (matchLabels[NAMESPACE_NAME_LABEL] !== namespace && !named.includes(namespace)) continue;
    const what = namespace === sharderNamespace ? "the sharder's own namespace" : "the control plane's namespace";
    throw new Error(
      `${field('namespaceSelector')} names ${quote(namespace)}, but ${what} is never sharded: leave it out`,
    );
  }
}

function checkSidecar({ sidecar = {}, sharding = {} }: RingSpec, terms: Terms): void {
  const { field } = terms;
  for (const name of ['quietSeconds', 'drainTimeoutSeconds'] as const) {
    if (!sharding[name]) continue;
    throw new Error(`${field(name)} is ${sharding[name]} s, but with ${field('sidecar')} nothing drains: leave it out`);
  }
  if (sidecar.electsLeader === false && sidecar.leaderElectionLease) {
    throw new Error(
      `${field('sidecar')}.electsLeader is false, but leaderElectionLease is ${quote(sidecar.leaderElectionLease.name)}: leave one out`,
    );
  }
  if (sidecar.leaderElectionLease && isControlPlaneLease(sidecar.leaderElectionLease)) {
    throw new Error(
      `${field('sidecar')}.leaderElectionLease is kube-system/${sidecar.leaderElectionLease.name}, and shards that took ` +
        "that would stop the control plane's own: give the controller a Lease of another name",
    );
  }
  const { sharedNamespaces = [], clusterScopedWrites = [] } = sidecar;
  const repeated = sharedNamespaces.find((name, index) => sharedNamespaces.indexOf(name) !== index);
  if (repeated) throw new Error(`${field('sidecar')}.sharedNamespaces has ${quote(repeated)} twice: list it once`);

  for (const [index, written] of clusterScopedWrites.entries()) {
    if (written.group === ANY || written.resource === ANY) continue;
    const where = `${field('sidecar')}.clusterScopedWrites[${index}]`;
    checkResource(where, written, terms);
    if (!isNamespaced(written)) continue;
    throw new Error(
      `${where} is ${resourceId(written)}, which is namespaced: leave it out, and use crossNamespaceWrites if the ` +
        "controller writes it in other shards' namespaces",
    );
  }
}

function checkShared(spec: RingSpec, { field, objectKey }: Terms): void {
  const reconciled = spec.resources.filter(({ shared }) => !shared).map(resourceId);
  for (const [index, { shared, controlledResources = [] }] of spec.resources.entries()) {
    if (!shared) continue;
    const where = `${field('resources')}[${index}] is shared`;
    if (!isByRoot(spec)) throw new Error(`${where}, which takes ${field('sidecar')} and ${objectKey}`);
    const child = controlledResources.map(resourceId).find((id) => reconciled.includes(id));
    if (child)
      throw new Error(`${where} and controls ${child}, which only one shard would see: share both, or neither`);
  }
  if (spec.resources.length > 0 && reconciled.length === 0) {
    throw new Error(`all ${field('resources')} are shared, so every shard would do all the work: share only some`);
  }
}

function checkByRoot(
  { namespaceSelector, sharding = {}, sidecar = {} }: RingSpec,
  { field, namespaceKey }: Terms,
): void {
  const aboutNamespaces = [
    namespaceSelector && field('namespaceSelector'),
    sharding.groupByLabel !== undefined && field('groupByLabel'),
    sharding.weightBy === 'Load' && field('weightBy'),
    sidecar.sharedNamespaces?.length && `${field('sidecar')}.sharedNamespaces`,
  ].find(Boolean);
  if (!aboutNamespaces) return;
  throw new Error(
    `${aboutNamespaces} is about namespaces, and this ring goes by object: leave it out, or use ${namespaceKey}`,
  );
}

function checkObjectKey(spec: RingSpec, { field, namespaceKey }: Terms): void {
  for (const [name, value] of Object.entries<unknown>(spec.sharding ?? {})) {
    if (name === 'key' || value === undefined) continue;
    throw new Error(
      `${field(name)} is ${quote(value)}, which means nothing under the Object key: leave it out, or use ${namespaceKey}`,
    );
  }
}

/** A warning for a ring whose ownership goes deeper than the Object key can keep together. */
export function depthWarning(spec: RingSpec, { namespaceKey }: Terms): string | undefined {
  if (spec.sidecar || shardingOf(spec).key !== 'Object') return undefined;
  const tooDeep = ringResources(spec)
    .map((resource) => ({ id: resourceId(resource), depth: resource.depth }))
    .filter(({ depth }) => depth >= 2);
  const deepest = tooDeep.at(-1);
  if (!deepest) return undefined;
  return (
    `this ring is ${deepest.depth + 1} levels deep, and the Object key keeps an object only with its direct owner, ` +
    `so chains will split across shards at ${tooDeep.map(({ id }) => id).join(', ')}: use ${namespaceKey}`
  );
}

function checkNamespaceKey(spec: RingSpec, { field, objectKey }: Terms): void {
  const unscoped = ringResources(spec).find(isClusterScoped);
  if (unscoped) {
    throw new Error(
      `${field('resources')} has ${resourceId(unscoped)}, which is cluster-scoped and so cannot be sharded by ` +
        `namespace: leave it out, or use ${objectKey}`,
    );
  }
  const { placement, weightBy, groupByLabel, quietSeconds, drainTimeoutSeconds } = shardingOf(spec);
  if (groupByLabel !== undefined && placement !== 'Balanced') {
    throw new Error(
      `${field('groupByLabel')} is ${quote(groupByLabel)}, but ${field('placement')} is ${quote(placement)}, which ` +
        'cannot group: use Balanced placement, or leave the label out',
    );
  }
  if (weightBy === 'Load' && placement !== 'Balanced') {
    throw new Error(
      `${field('weightBy')} is "Load", but ${field('placement')} is ${quote(placement)}, which weighs nothing: use ` +
        'Balanced placement, or leave it out',
    );
  }
  if (!spec.sidecar && drainTimeoutSeconds < quietSeconds) {
    throw new Error(
      `${field('drainTimeoutSeconds')} is ${drainTimeoutSeconds} s, but ${field('quietSeconds')} allows a reconcile ` +
        `${quietSeconds} s to end, so a handover could give up on one that is in time: raise the timeout`,
    );
  }
}
