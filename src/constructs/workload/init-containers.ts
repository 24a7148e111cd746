/** Init containers as cdk8s-plus renders them, but with this package's defaults. */
import { Container, type ContainerProps, type k8s } from 'cdk8s-plus-28';
import type { IConstruct } from 'constructs';
import * as z from 'zod';
import { dnsLabel } from '../../api/names';
import { quote } from '../../api/validation';
import { checked, refuse, within } from '../internal/props';
import { refuseUnreadProps } from '../internal/unknown-props';
import { firstRepeated, pullPolicy, unlessEmpty, withApiVersion } from './container';
import type { WorkloadProps } from './props';
import { resourceRequirements } from './resources';
import { containerSecurityContext } from './security-context';
import type { WorkloadSpec } from './spec';
import { mountList } from './storage';

const containers = z
  .array(
    z.looseObject({
      image: z.custom((image) => image !== undefined),
      name: dnsLabel.optional(),
      imagePullPolicy: pullPolicy,
      volumeMounts: mountList,
    }),
  )
  .default([]);

export const checkedInitContainers = (scope: IConstruct, props: WorkloadProps) =>
  checked(scope, 'initContainers', containers, props.initContainers) as ContainerProps[];

export function initContainersOf(
  scope: IConstruct,
  spec: WorkloadSpec,
  initContainers: readonly ContainerProps[],
): k8s.Container[] | undefined {
  const rendered = initContainers.map((given, index) => render(scope, spec, given, index));
  const repeated = firstRepeated([spec.container, ...rendered], ({ name }) => name);
  if (repeated) refuse(scope, `initContainers has the name ${quote(repeated.name)}, as another has: use a new one`);
  return unlessEmpty(rendered);
}

function render(scope: IConstruct, spec: WorkloadSpec, given: ContainerProps, index: number): k8s.Container {
  const prop = `initContainers[${index}]`;
  const { resources, securityContext, ...rest } = given;
  const toKube = (props: ContainerProps) => within(scope, () => new Container(props)._toKube());
  refuseUnreadProps(scope, prop, rest, toKube);
  if (given.restartPolicy === undefined && (given.readiness ?? given.liveness ?? given.startup)) {
    refuse(scope, `${prop} has a probe, which only a native sidecar may have: set restartPolicy, or leave it out`);
  }
  const container = toKube({ ...rest, name: given.name ?? `init-${index}` });
  return {
    ...container,
    imagePullPolicy: given.imagePullPolicy,
    env: container.env?.map(withApiVersion),
    // cdk8s-plus adds one for a port.
    startupProbe: given.startup && container.startupProbe,
    resources: resourceRequirements(scope, spec.resources, resources, `${prop}.resources`),
    securityContext: containerSecurityContext(scope, `${prop}.securityContext`, securityContext),
  };
}
