/** The simulated ring, and who takes part in it. */
import { type Assignment, assignmentOf, recordOf } from '../../src/api/labels';
import { serviceAccountUser } from '../../src/api/names';

export const RING = 'paas';
export const SHARDER_NAMESPACE = 'sharding';
export const SHARDER_USER = serviceAccountUser(SHARDER_NAMESPACE, 'sharder');
export const LEASE_NAMESPACE = 'paas-system';
export const SERVICE_ACCOUNT = 'paas-controller';
export const SHARD_USER = serviceAccountUser(LEASE_NAMESPACE, SERVICE_ACCOUNT);
export const SHARD_NAMES = ['shard-a', 'shard-b', 'shard-c'];
/** The ring selects the namespaces that have this label. */
export const TENANT_LABEL = 'tenant';

/** Each owns one of the next. The last is not reconciled. */
export const CHAIN = ['apps', 'secrets', 'configmaps'];

export const KINDS: Record<string, { group: string; kind: string }> = {
  apps: { group: 'paas.example.com', kind: 'App' },
  secrets: { group: '', kind: 'Secret' },
  configmaps: { group: '', kind: 'ConfigMap' },
  // Of other rings.
  services: { group: '', kind: 'Service' },
  limitranges: { group: '', kind: 'LimitRange' },
};

export const groupResource = (resource: string) => ({ group: KINDS[resource].group, resource });
/** An object's labels, or a Namespace's record. */
export const assignmentIn = (object: any): Assignment =>
  object?.metadata.namespace ? assignmentOf(RING, object.metadata.labels) : recordOf(RING, object?.metadata);
