/** Whether a sharder leads. While none does, a ring's status and the states on its Leases may be stale. */
import { setTimeout as sleep } from 'node:timers/promises';
import { LEADER_LEASE } from '../api/labels';
import { leaseTiming } from '../kube/election';
import { hasCode, unlessNotFound } from '../kube/errors';
import { leases } from '../kube/resource';
import type { Cluster } from './cluster';
import type { RingWithStatus } from './ring';
import { note } from './terminal';

export interface Leadership {
  readonly isLeading: boolean;
  /** The pod that leads, or last did without giving its Lease up. */
  readonly pod?: string;
  /** The last renewal, by that pod's clock. Undefined if no sharder has ever led. */
  readonly renewedAt?: string;
}

const POLL_MS = 200;
/** A leader that lives has renewed within this many of its retry periods. */
const RENEWALS_TO_WAIT = 2;

/** Undefined if the user may not read the leader's Lease. */
export async function leadershipIn({ client }: Cluster, namespace: string): Promise<Leadership | undefined> {
  const read = async () => (await unlessNotFound(client.get(leases, { namespace, name: LEADER_LEASE })))?.spec ?? {};
  try {
    const first = await read();
    const { holderIdentity, renewTime, leaseDurationSeconds = 0 } = first;
    const pod = holderIdentity ? holderIdentity.split('_')[0] : undefined;
    if (pod === undefined) return { isLeading: false, renewedAt: renewTime };
    const longestGapMs = RENEWALS_TO_WAIT * leaseTiming(leaseDurationSeconds).retryMs;
    let isLeading = Math.abs(Date.now() - Date.parse(renewTime ?? '')) < longestGapMs;
    // Our clock may be the one that is wrong, so only the absence of a renewal shows that nobody leads.
    for (const until = performance.now() + longestGapMs; !isLeading && performance.now() < until;) {
      await sleep(POLL_MS);
      isLeading = (await read()).renewTime !== renewTime;
    }
    return { isLeading, pod, renewedAt: isLeading ? undefined : renewTime };
  } catch (error) {
    if (hasCode(error, 403)) return undefined;
    throw error;
  }
}

export function describeAbsence({ renewedAt }: Leadership, namespace: string): string {
  const since = renewedAt === undefined ? ', and none ever has' : `, since ${renewedAt.replace(/\.\d+/, '')}`;
  return `No sharder leads${since}. Nothing moves or fails over: see kubectl -n ${namespace} get pods.`;
}

export async function whyLeaderless(
  cluster: Cluster,
  { sharderNamespace }: RingWithStatus,
): Promise<string | undefined> {
  const leadership = await leadershipIn(cluster, sharderNamespace);
  return leadership?.isLeading === false ? describeAbsence(leadership, sharderNamespace) : undefined;
}

/** Resolves with whether it warned. What was asked for stays, and the next leader acts on it. */
export async function warnIfLeaderless(cluster: Cluster, ring: RingWithStatus): Promise<boolean> {
  const why = await whyLeaderless(cluster, ring);
  if (why) note(`warning: ${why}`);
  return why !== undefined;
}
