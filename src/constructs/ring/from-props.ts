/** Turns the props of a ring into its spec. Errors name the props, which are what the user wrote. */
import type { IConstruct } from 'constructs';
import * as z from 'zod';
import { apiGroup, dnsLabel, resourceName } from '../../api/names';
import { type RingSpec, SHARDING_DEFAULTS, ringSpec } from '../../api/ring/schema';
import { labelSelector } from '../../api/selector';
import { type SidecarSpec, sidecarSpec } from '../../api/ring/sidecar';
import { quote } from '../../api/validation';
import { checked, checkedName, refuse, seconds, warn, within } from '../internal/props';
import { podOptions } from '../sidecar/sidecar';
import { shardCount } from './members';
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

const resourceOf = (group: z.ZodString, resource: z.ZodString) =>
  z
    .object({
      apiGroup: group,
      resourceType: resource,
      resourceName: z.undefined('a ring takes whole resources, not single objects').optional(),
    })
    .transform((given) => ({ group: given.apiGroup, resource: given.resourceType }));

const apiResource = resourceOf(apiGroup, resourceName);
const anyReconcilers = z.array(
  z.strictObject({ resource: apiResource, controls: z.array(apiResource).optional(), shared: z.boolean().optional() }),
);
const reconcilers = anyReconcilers.min(1, 'list at least one resource');

const written = sidecarSpec.shape.clusterScopedWrites.unwrap().element.shape;
const sidecarOptions = podOptions
  .extend({
    ...sidecarSpec.shape,
    shards: shardCount,
    clusterScopedWrites: z.array(resourceOf(written.group, written.resource)).optional(),
    sharedWrites: z
      .array(
        z
          .strictObject({ resource: apiResource, namespace: dnsLabel })
          .transform(({ resource, namespace }) => ({ ...resource, namespace })),
      )
      .optional(),
  })
  .optional();

function sidecarFromProps(scope: IConstruct, props: ControllerRingProps): SidecarSpec | undefined {
  const options = checkedName(scope, 'sidecar', sidecarOptions, props.sidecar);
  if (options?.observe && options.shards !== undefined) {
    refuse(
      scope,
      `sidecar.shards is ${options.shards}, but with sidecar.observe one replica does all the work: leave it out`,
    );
  }
  // This drops the options that are about pods and members.
  return options && checked(scope, 'sidecar', sidecarSpec, options);
}

/** Strict, because a selector whose fields were dropped as unknown would select every namespace. */
const selector = labelSelector.strict().optional();

export function specFromProps(scope: IConstruct, props: ControllerRingProps): RingSpec {
  const sidecar = sidecarFromProps(scope, props);
  const resources = checked(scope, 'resources', sidecar?.observe ? anyReconcilers : reconcilers, props.resources);
  within(scope, () => {
    for (const [index, { resource, controls = [] }] of resources.entries()) {
      checkResource(`resources[${index}].resource`, resource, TERMS);
      for (const [inner, controlled] of controls.entries()) {
        checkResource(`resources[${index}].controls[${inner}]`, controlled, TERMS);
      }
    }
  });

  const { key, placement, weightBy, groupByLabel, settleSeconds, quietSeconds, drainTimeoutSeconds, rejoinSeconds } =
    ringSpec.shape.sharding.unwrap().shape;
  const chosenKey = checked(scope, 'key', key, props.key) ?? SHARDING_DEFAULTS.key;
  const defaultPlacement = chosenKey === 'Namespace' || sidecar ? SHARDING_DEFAULTS.placement : undefined;
  const spec = {
    resources: resources.map(({ resource, controls, shared }) => ({
      ...resource,
      controlledResources: controls?.length ? controls : undefined,
      shared: shared ? true : undefined,
    })),
    namespaceSelector: checked(scope, 'namespaceSelector', selector, props.namespaceSelector),
    sharding: {
      key: chosenKey,
      placement: checked(scope, 'placement', placement, props.placement) ?? defaultPlacement,
      weightBy: checked(scope, 'weightBy', weightBy, props.weightBy),
      groupByLabel: checked(scope, 'groupByLabel', groupByLabel, props.groupByLabel),
      settleSeconds: seconds(scope, 'settleTime', settleSeconds, props.settleTime),
      quietSeconds: seconds(scope, 'quietPeriod', quietSeconds, props.quietPeriod),
      drainTimeoutSeconds: seconds(scope, 'drainTimeout', drainTimeoutSeconds, props.drainTimeout),
      rejoinSeconds: seconds(scope, 'rejoinTime', rejoinSeconds, props.rejoinTime),
    },
    sidecar,
  };
  within(scope, () => checkRing(spec, props.sharder.namespace, TERMS));
  const warning = depthWarning(spec, TERMS);
  if (warning) warn(scope, warning);
  return spec;
}
