/** RBAC can grant `patch` only on whole objects. This policy narrows the sharder's to its own labels and annotations. */
import type { ApiObject } from 'cdk8s';
import type { Construct } from 'constructs';
import { drainLabel, shardLabel } from '../../api/labels';
import { serviceAccountUser } from '../../api/names';
import { shardMapName } from '../../api/shares/map';
import { Kube, type NamespacedName, clusterScoped } from '../internal/objects';

const NAME = 'sharder-labels-only.sharding.timebertt.dev';
const GROUP = 'admissionregistration.k8s.io';
const PREFIXES = [shardLabel(''), drainLabel('')];

/** JSON's strings and lists are valid in CEL. */
const cel = (value: string | string[]): string => JSON.stringify(value);

/** CEL for: two maps are equal, except in keys `k` for which `exempt` is true. It works on any kind. */
const equalExcept = (now: string, before: string, exempt: string) =>
  `${now}.all(k, ${exempt} || (k in ${before} && ${now}[k] == ${before}[k])) && ` +
  `${before}.all(k, ${exempt} || k in ${now})`;

const mapOf = (object: string, field: string) =>
  `has(${object}.metadata.${field}) ? dyn(${object}.metadata.${field}) : dyn({})`;

/** "*" matches no subresource, so a ring's status and a workload's scale are exempt. So are Events, which are only created. */
const updatesOf = (group: string, resource: string) => ({
  operations: ['UPDATE'],
  apiGroups: [group],
  apiVersions: ['*'],
  resources: [resource],
  scope: '*',
});

export function addAdmissionPolicy(
  scope: Construct,
  sharder: NamespacedName,
  ownSecret: string | undefined,
): ApiObject {
  const user = serviceAccountUser(sharder.namespace, sharder.name);
  const matchConditions = [{ name: 'the-sharder', expression: `request.userInfo.username == ${cel(user)}` }];
  const isMap = [
    'request.resource.group == ""',
    'request.resource.resource == "configmaps"',
    `request.name.endsWith(${cel(shardMapName(''))})`,
  ];
  matchConditions.push({ name: 'not-a-shard-map', expression: `!(${isMap.join(' && ')})` });
  if (ownSecret !== undefined) {
    // A request for a cluster-scoped object has no namespace, so the resource is checked first.
    const isOwn = [
      'request.resource.group == ""',
      'request.resource.resource == "secrets"',
      `request.namespace == ${cel(sharder.namespace)}`,
      `request.name == ${cel(ownSecret)}`,
    ];
    matchConditions.push({ name: 'not-its-certificate', expression: `!(${isOwn.join(' && ')})` });
  }
  const refusal = (what: string) => ({
    reason: 'Forbidden',
    message: `the sharder may change only labels and annotations under ${PREFIXES.join(' and ')}, and this changes ${what}`,
  });
  const bookkeeping = ['labels', 'annotations', 'managedFields', 'resourceVersion', 'generation'];
  const isOurs = PREFIXES.map((prefix) => `k.startsWith(${cel(prefix)})`).join(' || ');

  const add = (id: string, kind: string, spec: object) =>
    clusterScoped(new Kube.ApiObject(scope, id, { apiVersion: `${GROUP}/v1`, kind, metadata: { name: NAME }, spec }));
  const policy = add('AdmissionPolicy', 'ValidatingAdmissionPolicy', {
    // Failing closed is safe: the policy matches only the sharder, so it cannot block anyone else.
    failurePolicy: 'Fail',
    // Defaults are explicit, because server-side apply compares this field as a whole.
    matchConstraints: {
      matchPolicy: 'Equivalent',
      namespaceSelector: {},
      objectSelector: {},
      // Every kind, because rings may come from other repositories.
      resourceRules: [updatesOf('*', '*')],
      excludeResourceRules: [
        updatesOf('coordination.k8s.io', 'leases'),
        updatesOf(GROUP, 'mutatingwebhookconfigurations'),
      ],
    },
    matchConditions,
    variables: [
      { name: 'labels', expression: mapOf('object', 'labels') },
      { name: 'oldLabels', expression: mapOf('oldObject', 'labels') },
      { name: 'annotations', expression: mapOf('object', 'annotations') },
      { name: 'oldAnnotations', expression: mapOf('oldObject', 'annotations') },
    ],
    validations: [
      {
        expression: equalExcept('dyn(object)', 'dyn(oldObject)', `k in ${cel(['apiVersion', 'kind', 'metadata'])}`),
        ...refusal("the object's content"),
      },
      {
        expression: equalExcept('dyn(object.metadata)', 'dyn(oldObject.metadata)', `k in ${cel(bookkeeping)}`),
        ...refusal('other metadata'),
      },
      { expression: equalExcept('variables.labels', 'variables.oldLabels', isOurs), ...refusal('other labels') },
      {
        expression: equalExcept('variables.annotations', 'variables.oldAnnotations', isOurs),
        ...refusal('other annotations'),
      },
    ],
  });
  add('AdmissionPolicyBinding', 'ValidatingAdmissionPolicyBinding', { policyName: NAME, validationActions: ['Deny'] });
  return policy;
}
