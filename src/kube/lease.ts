import type { Lease } from './resource';

type LeaseSpec = NonNullable<Lease['spec']>;

/** The API server insists on microseconds. */
const microTime = (date: Date): string => date.toISOString().replace('Z', '000Z');

/** The spec after `holder` has taken or renewed the Lease. */
export function heldSpec(
  previous: LeaseSpec | undefined,
  holder: string,
  durationSeconds: number,
  date: Date,
): LeaseSpec {
  const now = microTime(date);
  const renewal = previous?.holderIdentity === holder;
  return {
    holderIdentity: holder,
    leaseDurationSeconds: durationSeconds,
    acquireTime: (renewal ? previous.acquireTime : undefined) ?? now,
    renewTime: now,
    leaseTransitions: previous ? (previous.leaseTransitions ?? 0) + (renewal ? 0 : 1) : 0,
  };
}

/** A released Lease in the form that client-go writes, and takes at once. */
export function releasedSpec(previous: LeaseSpec | undefined, date: Date): LeaseSpec {
  return { ...previous, holderIdentity: '', leaseDurationSeconds: 1, renewTime: microTime(date) };
}

/** Whether a Lease's name has that of a pod or a holder in it, as a heartbeat's does. */
export const isNamedAfter = (name: string, owner: string): boolean =>
  `-${name}-`.replaceAll('.', '-').includes(`-${owner.replaceAll('.', '-')}-`);
