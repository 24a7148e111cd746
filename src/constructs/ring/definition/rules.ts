/** What is wrong with a ring although each field is right by itself. The same for props and for a manifest. */
import type { IConstruct } from 'constructs';
import { NAMESPACE_NAME_LABEL } from '../../../api/labels';
import { type GroupResource, type RingSpec, resourceId, shardingOf } from '../../../api/ring';
import { ringResources } from '../../../api/topology';
import { quote } from '../../../api/validation';
import { intended, isClusterScoped } from './known-resources';
import { refuse } from '../../internal/props';

/** Each field of a spec, as the user wrote it. */
export interface Wording {
  readonly field: (name: string) => string;
  readonly resource: (resource: GroupResource) => string;
  readonly namespaceKey: string;
  readonly objectKey: string;
}

export function checkResource(scope: IConstruct, where: string, given: GroupResource, words: Wording): void {
  const meant = intended(given);
  if (meant?.group === given.group && meant.resource === given.resource) return;
  const fix = meant ? `use ${words.resource(meant)}` : 'use the group and name that "kubectl api-resources" shows';
  refuse(scope, `${where} is ${words.resource(given)}, which no cluster serves: ${fix}`);
}

export function checkRing(scope: IConstruct, spec: RingSpec, sharderNamespace: string, words: Wording): void {
  const resources = words.field('resources');
  refuseRepeats(scope, resources, spec.resources);
  for (const [index, { controlledResources = [] }] of spec.resources.entries()) {
    refuseRepeats(scope, `${resources}[${index}].${words.field('controlledResources')}`, controlledResources);
  }
  checkSelector(scope, spec, sharderNamespace, words);
  if (shardingOf(spec).key === 'Object') checkObjectKey(scope, spec, words);
  else checkNamespaceKey(scope, spec, words);
}

function refuseRepeats(scope: IConstruct, where: string, resources: readonly GroupResource[]): void {
  const ids = resources.map(resourceId);
  const repeated = ids.find((id, index) => ids.indexOf(id) !== index);
  if (repeated) refuse(scope, `${where} has ${repeated} twice: list it once`);
}

/** A selector that merely does not exclude these namespaces works, because the sharder adds the exclusion. */
function checkSelector(scope: IConstruct, spec: RingSpec, sharderNamespace: string, { field }: Wording): void {
  const { matchLabels = {}, matchExpressions = [] } = spec.namespaceSelector ?? {};
  const named = matchExpressions
    .filter(({ key, operator }) => key === NAMESPACE_NAME_LABEL && operator === 'In')
    .flatMap(({ values = [] }) => values);
  for (const namespace of [sharderNamespace, 'kube-system']) {
    if (matchLabels[NAMESPACE_NAME_LABEL] !== namespace && !named.includes(namespace)) continue;
    const what = namespace === sharderNamespace ? "the sharder's own namespace" : "the control plane's namespace";
    refuse(
      scope,
      `${field('namespaceSelector')} names ${quote(namespace)}, but ${what} is never sharded: leave it out`,
    );
  }
}

function checkObjectKey(scope: IConstruct, spec: RingSpec, { field, namespaceKey }: Wording): void {
  for (const [name, value] of Object.entries<unknown>(spec.sharding ?? {})) {
    if (name === 'key' || value === undefined) continue;
    refuse(
      scope,
      `${field(name)} is ${quote(value)}, which means nothing under the Object key: leave it out, or use ${namespaceKey}`,
    );
  }
  const all = ringResources(spec);
  const deep = all.filter(({ depth }) => depth >= 2);
  if (deep.length === 0) return;
  console.warn(
    `${scope.node.path}: warning: this ring is ${(all.at(-1)?.depth ?? 0) + 1} generations deep, and the ` +
      `Object key keeps an object only with its direct owner, so chains will split across shards at ` +
      `${deep.map(resourceId).join(', ')}: use ${namespaceKey}`,
  );
}

function checkNamespaceKey(scope: IConstruct, spec: RingSpec, { field, objectKey }: Wording): void {
  const unscoped = ringResources(spec).find(isClusterScoped);
  if (unscoped) {
    refuse(
      scope,
      `${field('resources')} has ${resourceId(unscoped)}, which is cluster-scoped and so cannot be sharded by ` +
        `namespace: leave it out, or use ${objectKey}`,
    );
  }
  const { placement, groupByLabel, quietSeconds, drainTimeoutSeconds } = shardingOf(spec);
  if (groupByLabel !== undefined && placement !== 'Balanced') {
    refuse(
      scope,
      `${field('groupByLabel')} is ${quote(groupByLabel)}, but ${field('placement')} is ${quote(placement)}, which ` +
        'cannot group: use Balanced placement, or leave the label out',
    );
  }
  if (drainTimeoutSeconds < quietSeconds) {
    refuse(
      scope,
      `${field('drainTimeoutSeconds')} is ${drainTimeoutSeconds} s, but ${field('quietSeconds')} allows a reconcile ` +
        `${quietSeconds} s to end, so a handover could give up on one that is in time: raise the timeout`,
    );
  }
}

/** The longest that a new pod may wait to count as available, if a rolling update is to drain nothing. */
export function longestMinReady(spec: RingSpec): number {
  const { key, settleSeconds } = shardingOf(spec);
  return key === 'Namespace' ? Math.max(0, settleSeconds - 1) : Infinity;
}

export function checkMinReady(scope: IConstruct, spec: RingSpec, minReadySeconds: number): void {
  if (minReadySeconds <= longestMinReady(spec)) return;
  refuse(
    scope,
    `minReady is ${minReadySeconds} s, but the ring settles in ${shardingOf(spec).settleSeconds} s, so a rolling ` +
      "update would drain the old pods: lower minReady, or raise the ring's settleTime above it",
  );
}
