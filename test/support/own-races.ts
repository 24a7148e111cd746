/** What stock controllers do twice even unsharded, because their watches are not in step. No more than this is excused. */
import type { Write } from '../cluster/audit-log';

/** When a Deployment that was deleted did not exist, in milliseconds since 1970. */
export interface Absence {
  readonly namespace: string;
  readonly name: string;
  readonly from: number;
  until: number;
}

/** How far one of a controller's watches may be behind another. */
const WATCH_LAG_MS = 3000;

const createsOf = (writes: readonly Write[], what: string) =>
  writes.filter(({ verb, resource, code }) => verb === 'create' && resource === what && code < 300);

/** The controller can hear that a ReplicaSet was collected before it hears that its owner was deleted: once for each. */
export function replicaSetsOfDeleted(writes: readonly Write[], absences: readonly Absence[]): Write[] {
  const creates = createsOf(writes, 'replicasets');
  return absences.flatMap(
    ({ namespace, name, from, until }) =>
      creates.find(
        (write) =>
          write.namespace === namespace &&
          write.name?.replace(/-\w+$/, '') === name &&
          from < write.receivedAt &&
          write.receivedAt < until,
      ) ?? [],
  );
}

/**
 * cert-manager issues a second revision if it hears of its own write to the Certificate before it hears of the Secret
 * that it has just created. Returns the keys of those Certificates, whose Secrets have to have their names.
 */
export function issuedAgainByOwnRace(writes: readonly Write[]): Set<string> {
  const requests = createsOf(writes, 'certificaterequests');
  const raced = createsOf(writes, 'secrets').filter(({ pod, namespace, name, answeredAt }) => {
    const second = requests.find((request) => request.namespace === namespace && request.name === `${name}-2`);
    return second !== undefined && second.pod === pod && second.receivedAt - answeredAt < WATCH_LAG_MS;
  });
  return new Set(raced.map(({ namespace, name }) => `${namespace}/${name}`));
}
