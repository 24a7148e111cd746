/** Turns the props of a ring into its spec. Errors name the props, which are what the user wrote. */
import type { IConstruct } from 'constructs';
import * as z from 'zod';
import { apiGroup, resourceName } from '../../api/names';
import { type RingSpec, SHARDING_DEFAULTS, ringSpec } from '../../api/ring';
import { labelSelector } from '../../api/selector';
import { quote } from '../../api/validation';
import { checked, seconds, warn, within } from '../internal/props';
import type { ControllerRingProps } from './props';
import { type Terms, checkResource, checkRing, depthWarning } from './validation';

const PROPS: Record<string, string> = {
  controlledResources: 'controls',
  settleSeconds: 'settleTime',
  quietSeconds: 'quietPeriod',
  drainTimeoutSeconds: 'drainTimeout',
  rejoinSeconds: 'rejoinTime',
};

const TERMS: Terms = {
  field: (name) => PROPS[name] ?? name,
  resource: ({ group, resource }) => `{ apiGroup: ${quote(group)}, resourceType: ${quote(resource)} }`,
  namespaceKey: 'key: ShardingKey.NAMESPACE',
  objectKey: 'key: ShardingKey.OBJECT',
};

const apiResource = z
  .object({
    apiGroup,
    resourceType: resourceName,
    resourceName: z.undefined('a ring takes whole resources, not single objects').optional(),
  })
  .transform(({ apiGroup: group, resourceType: resource }) => ({ group, resource }));

const reconcilers = z
  .array(z.strictObject({ resource: apiResource, controls: z.array(apiResource).optional() }))
  .min(1, 'list at least one resource');

/** Strict, because a selector whose fields were dropped as unknown would select every namespace. */
const selector = labelSelector.strict().optional();

export function specFromProps(scope: IConstruct, props: ControllerRingProps): RingSpec {
  const resources = checked(scope, 'resources', reconcilers, props.resources);
  within(scope, () => {
    for (const [index, { resource, controls = [] }] of resources.entries()) {
      checkResource(`resources[${index}].resource`, resource, TERMS);
      for (const [inner, controlled] of controls.entries()) {
        checkResource(`resources[${index}].controls[${inner}]`, controlled, TERMS);
      }
    }
  });

  const { key, placement, groupByLabel, settleSeconds, quietSeconds, drainTimeoutSeconds, rejoinSeconds } =
    ringSpec.shape.sharding.unwrap().shape;
  const chosenKey = checked(scope, 'key', key, props.key) ?? SHARDING_DEFAULTS.key;
  const defaultPlacement = chosenKey === 'Namespace' ? SHARDING_DEFAULTS.placement : undefined;
  const spec = {
    resources: resources.map(({ resource, controls }) => ({
      ...resource,
      controlledResources: controls?.length ? controls : undefined,
    })),
    namespaceSelector: checked(scope, 'namespaceSelector', selector, props.namespaceSelector),
    sharding: {
      key: chosenKey,
      placement: checked(scope, 'placement', placement, props.placement) ?? defaultPlacement,
      groupByLabel: checked(scope, 'groupByLabel', groupByLabel, props.groupByLabel),
      settleSeconds: seconds(scope, 'settleTime', settleSeconds, props.settleTime),
      quietSeconds: seconds(scope, 'quietPeriod', quietSeconds, props.quietPeriod),
      drainTimeoutSeconds: seconds(scope, 'drainTimeout', drainTimeoutSeconds, props.drainTimeout),
      rejoinSeconds: seconds(scope, 'rejoinTime', rejoinSeconds, props.rejoinTime),
    },
  };
  within(scope, () => checkRing(spec, props.sharder.namespace, TERMS));
  const warning = depthWarning(spec, TERMS);
  if (warning) warn(scope, warning);
  return spec;
}
