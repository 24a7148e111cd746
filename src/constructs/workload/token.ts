/** Where a container's service account token comes from. */
import { posix } from 'node:path';
import type { k8s } from 'cdk8s-plus-28';
import type { IConstruct } from 'constructs';
import { SIDECAR_PATHS } from '../../api/config/sidecar';
import { quote } from '../../api/validation';
import { refuse } from '../internal/props';
import { type ContainerManifest, type WorkloadManifest, accountOf } from './manifest';
import { serviceAccountOf } from './related-objects';

/** Ends with a slash. In most images, /var/run is a link to /run. */
const folderOf = (path: string) => posix.join('/', path, '/').replace(/^\/run\//, '/var/run/');
const ACCOUNT_FOLDER = folderOf(SIDECAR_PATHS.serviceAccount);

/** What the container itself mounts where in-cluster clients look for their token. */
export const accountMountsOf = ({ volumeMounts = [] }: ContainerManifest): k8s.VolumeMount[] =>
  volumeMounts.filter(({ mountPath }) => folderOf(mountPath).startsWith(ACCOUNT_FOLDER));

export const isWholeAccountFolder = ({ mountPath }: k8s.VolumeMount): boolean => folderOf(mountPath) === ACCOUNT_FOLDER;

/** Passes if Kubernetes mounts a token, or one of `containers` mounts its own. */
export function checkHasToken(scope: IConstruct, workload: WorkloadManifest, containers: ContainerManifest[]): void {
  const pod = workload.spec.template.spec;
  if (pod.automountServiceAccountToken || containers.some((each) => accountMountsOf(each).length > 0)) return;
  const account = accountOf(pod);
  const isOffInPod = pod.automountServiceAccountToken === false;
  if (!isOffInPod && serviceAccountOf(scope, workload, account)?.automountServiceAccountToken !== false) return;
  refuse(
    scope,
    `automountServiceAccountToken is false in ${isOffInPod ? 'the pod' : `service account ${quote(account)}`}, so ` +
      'the pod has no service account token: set it to true in the pod, or mount a projected token at ' +
      SIDECAR_PATHS.serviceAccount,
  );
}
