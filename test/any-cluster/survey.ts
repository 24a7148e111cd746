/** Finds out what the cluster has already, which the test must use or keep clear of. */
import { RING_CRD_NAME } from '../../src/api/ring/crd';
import { LEADER_LEASE } from '../../src/api/labels';
import type { KubeClient } from '../../src/kube/client';
import { unlessNotFound } from '../../src/kube/errors';
import { keyOf, leases } from '../../src/kube/resource';
import { crds, deployments, rings } from './installation';
import { type ManifestOptions, RUN_LABEL } from './manifests';

const SHARDER = 'app.kubernetes.io/name=controller-sharding,app.kubernetes.io/component=sharder';

export const cleanupCommand = (run: string) =>
  `kubectl delete namespaces,roles,rolebindings,clusterroles,clusterrolebindings,crds,controllerrings -A -l ${RUN_LABEL}=${run}`;

/** A cluster can have only one sharder, and a new one would start to serve every ring. */
export async function survey(client: KubeClient): Promise<Pick<ManifestOptions, 'sharder' | 'createCrd'>> {
  const crd = await unlessNotFound(client.get(crds, { name: RING_CRD_NAME }));
  const [sharder] = await client.list(deployments, { labelSelector: SHARDER });
  const isCurrent = crd?.spec.versions.some(
    ({ schema }: any) => schema.openAPIV3Schema.properties?.spec?.properties?.members?.properties?.workloads,
  );
  if (crd && !isCurrent) {
    throw new Error(
      `the cluster's CRD ${RING_CRD_NAME} lacks fields that sidecar rings need: upgrade it and its sharder, or use another cluster`,
    );
  }

  if (sharder) {
    const otherRun = sharder.metadata.labels[RUN_LABEL];
    if (otherRun) {
      throw new Error(
        `another run of this test has a sharder here: wait for it, or if it was killed, run "${cleanupCommand(otherRun)}"`,
      );
    }
    if (!crd || !sharder.status?.availableReplicas) {
      throw new Error(
        `the cluster's sharder, ${keyOf(sharder.metadata)}, is not running: mend it, or use another cluster`,
      );
    }
    const { serviceAccountName } = sharder.spec.template.spec;
    return { sharder: { namespace: sharder.metadata.namespace, serviceAccountName }, createCrd: false };
  }

  const [ring] = crd ? await client.list(rings) : [];
  const [lease] = await client.list(leases, { fieldSelector: `metadata.name=${LEADER_LEASE}` });
  const sign = ring ? `ring ${ring.metadata.name}` : lease && `a sharder's Lease, ${keyOf(lease.metadata)}`;
  if (sign) {
    throw new Error(
      `the cluster has ${sign}, but no Deployment with the labels ${SHARDER}: install the sharder, or use another cluster`,
    );
  }
  return { sharder: undefined, createCrd: !crd };
}
