import type { Write } from '../../cluster/audit-log';
import type { SidecarAudit } from '../../support/sidecar-audit';

/** When a shard stopped serving, and why. */
export interface Loss {
  readonly cause: string;
  readonly at: number;
}

/**
 * By cause, the milliseconds from a pod's loss to the next pod's first write in each of its namespaces. Only those count
 * whose user asked for something within a second of the loss, as the others had no reason to write at once.
 */
export function pauses(audit: SidecarAudit, requests: readonly Write[], lossOf: (pod: string) => Loss | undefined) {
  const byCause: Record<string, number[]> = {};
  for (const { last, next } of audit.successions) {
    const loss = lossOf(last.pod!);
    if (!loss) continue;
    const isWaiting = ({ namespace, receivedAt }: Write) =>
      namespace === next.namespace && receivedAt > Math.max(loss.at, last.receivedAt) && receivedAt < loss.at + 1000;
    if (requests.some(isWaiting)) (byCause[loss.cause] ??= []).push(next.receivedAt - loss.at);
  }
  return byCause;
}
