/** The two ways in which the constructs roll a Deployment. */

export interface RollingUpdate {
  readonly maxSurge: number;
  readonly maxUnavailable: number;
}

/** A new pod is ready before an old one stops. */
export const SURGE_FIRST: RollingUpdate = { maxSurge: 1, maxUnavailable: 0 };
/** An old pod stops before a new one is created. */
export const STOP_FIRST: RollingUpdate = { maxSurge: 0, maxUnavailable: 1 };

export const isZero = (amount: number | string | undefined): boolean => amount === 0 || amount === '0%';
