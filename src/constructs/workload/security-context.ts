/** Security contexts that pass Pod Security `restricted`, with the user's fields over them. */
import { type ContainerSecurityContextProps, k8s } from 'cdk8s-plus-28';
import type { IConstruct } from 'constructs';
import * as z from 'zod';
import { OBJECT_EXPECTED, checked, refuse } from '../internal/props';
import { isTokenObject } from '../internal/tokens';
import { type PropNames, refuseUnknownProps, refuseUnreadProps } from '../internal/unknown-props';
import type { WorkloadProps } from './props';

export const NON_ROOT = 65_532;

const flag = z.boolean().optional();
const anyObject = z.looseObject({}, OBJECT_EXPECTED).optional();

export function podSecurityContext(scope: IConstruct, props: WorkloadProps): k8s.PodSecurityContext {
  const platformAssignsUser = checked(scope, 'platformAssignsUser', flag, props.platformAssignsUser);
  // With nothing to merge, cdk8s can resolve it.
  if (props.securityContext && isTokenObject(props.securityContext) && !props.securityContextOverrides) {
    return props.securityContext;
  }
  function fieldsOf(prop: 'securityContext' | 'securityContextOverrides'): k8s.PodSecurityContext | undefined {
    const given = checked(scope, prop, anyObject, props[prop]);
    refuseUnreadProps(scope, prop, given, k8s.toJson_PodSecurityContext);
    if (platformAssignsUser && given?.runAsUser !== undefined) {
      refuse(scope, `platformAssignsUser is true, but ${prop} sets runAsUser: leave one out`);
    }
    return given && Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined));
  }
  const base = fieldsOf('securityContext') ?? {
    runAsNonRoot: true,
    ...(!platformAssignsUser && { runAsUser: NON_ROOT, runAsGroup: NON_ROOT }),
    seccompProfile: { type: 'RuntimeDefault' },
  };
  return { ...base, ...fieldsOf('securityContextOverrides') };
}

const CONTAINER_FIELDS: PropNames<ContainerSecurityContextProps> = {
  user: true,
  group: true,
  ensureNonRoot: true,
  privileged: true,
  readOnlyRootFilesystem: true,
  allowPrivilegeEscalation: true,
  capabilities: true,
  seccompProfile: true,
};

export function containerSecurityContext(
  scope: IConstruct,
  prop: string,
  props: ContainerSecurityContextProps | undefined,
): k8s.SecurityContext {
  const given: ContainerSecurityContextProps = checked(scope, prop, anyObject, props) ?? {};
  refuseUnknownProps(scope, given, CONTAINER_FIELDS, prop);
  return {
    runAsUser: given.user,
    runAsGroup: given.group,
    runAsNonRoot: given.ensureNonRoot,
    privileged: given.privileged,
    // The API server rejects a privileged container that may not escalate.
    allowPrivilegeEscalation: given.allowPrivilegeEscalation ?? given.privileged ?? false,
    readOnlyRootFilesystem: given.readOnlyRootFilesystem ?? true,
    capabilities: { add: given.capabilities?.add, drop: given.capabilities?.drop ?? ['ALL'] },
    seccompProfile: given.seccompProfile,
  };
}
