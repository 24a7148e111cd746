import { RING_LABEL, STATE_LABEL } from '../api/labels';
import { DEFAULT_LEASE_MS, type LeaseRecord } from '../membership/lease-state';
import type { Lease } from '../kube/resource';

export function leaseRecord({ metadata: { namespace = '', name, labels }, spec }: Lease): LeaseRecord {
  return {
    ring: labels?.[RING_LABEL] ?? '',
    namespace,
    name,
    holder: spec?.holderIdentity ?? '',
    durationMs: spec?.leaseDurationSeconds ? spec.leaseDurationSeconds * 1000 : DEFAULT_LEASE_MS,
    renewTime: spec?.renewTime,
    stateLabel: labels?.[STATE_LABEL],
  };
}
