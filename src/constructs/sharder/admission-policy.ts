/** RBAC can grant `patch` only on whole objects. This policy narrows the sharder's to its own labels. */
import { ApiObject } from 'cdk8s';
import type { Construct } from 'constructs';
import { drainLabel, shardLabel } from '../../api/labels';
import { serviceAccountUser } from '../../api/names';
import { clusterScoped } from '../internal/objects';
import type { Account } from '../internal/rbac';

const NAME = 'sharder-labels-only.sharding.timebertt.dev';
const GROUP = 'admissionregistration.k8s.io';
const PREFIXES = [shardLabel(''), drainLabel('')];

/** JSON's strings and lists are valid in CEL. */
const cel = (value: string | string[]): string => JSON.stringify(value);

/** That two maps differ at most in the keys `k` for which `exempt` holds. It needs no schema, so it fits any kind. */
const sameBut = (now: string, before: string, exempt: string) =>
  `${now}.all(k, ${exempt} || (k in ${before} && ${now}[k] == ${before}[k])) && ` +
  `${before}.all(k, ${exempt} || k in ${now})`;

const labelsOf = (object: string) => `has(${object}.metadata.labels) ? dyn(${object}.metadata.labels) : dyn({})`;

/** "*" takes in no subresource, so a ring's status is not matched. Nor are Events, which are only created. */
const updatesOf = (group: string, resource: string) => ({
  operations: ['UPDATE'],
  apiGroups: [group],
  apiVersions: ['*'],
  resources: [resource],
  scope: '*',
});

export function addAdmissionPolicy(scope: Construct, sharder: Account, ownSecret: string | undefined): ApiObject {
  const user = serviceAccountUser(sharder.namespace, sharder.name);
  const matchConditions = [{ name: 'the-sharder', expression: `request.userInfo.username == ${cel(user)}` }];
  if (ownSecret !== undefined) {
    // A request for a cluster-scoped object has no namespace, so the resource is looked at first.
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
    message: `the sharder may change only labels under ${PREFIXES.join(' and ')}, and this changes ${what}`,
  });
  const bookkeeping = ['labels', 'managedFields', 'resourceVersion', 'generation'];
  const isOurs = PREFIXES.map((prefix) => `k.startsWith(${cel(prefix)})`).join(' || ');

  const add = (id: string, kind: string, spec: object) =>
    clusterScoped(new ApiObject(scope, id, { apiVersion: `${GROUP}/v1`, kind, metadata: { name: NAME }, spec }));
  const policy = add('AdmissionPolicy', 'ValidatingAdmissionPolicy', {
    // It matches no other user, so it can block no other user, whatever is left of an install.
    failurePolicy: 'Fail',
    // Defaults are spelt out because server-side apply compares this field as a whole.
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
      { name: 'labels', expression: labelsOf('object') },
      { name: 'oldLabels', expression: labelsOf('oldObject') },
    ],
    validations: [
      {
        expression: sameBut('dyn(object)', 'dyn(oldObject)', `k in ${cel(['apiVersion', 'kind', 'metadata'])}`),
        ...refusal("the object's content"),
      },
      {
        expression: sameBut('dyn(object.metadata)', 'dyn(oldObject.metadata)', `k in ${cel(bookkeeping)}`),
        ...refusal('other metadata'),
      },
      { expression: sameBut('variables.labels', 'variables.oldLabels', isOurs), ...refusal('other labels') },
    ],
  });
  add('AdmissionPolicyBinding', 'ValidatingAdmissionPolicyBinding', { policyName: NAME, validationActions: ['Deny'] });
  return policy;
}
