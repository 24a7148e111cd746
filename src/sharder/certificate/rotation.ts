export interface CertificateState {
  /** How long the certificate being served is still valid. */
  readonly remainingMs: number;
  /** Its successor has been issued, and the successor's CA added to the bundle. */
  readonly staged: boolean;
  /** How long every webhook configuration has carried that bundle. */
  readonly trustedForMs: number;
}

/** Trust comes first: a new CA is published long enough for every API server to load it before it is relied on. */
export function nextRotationStep(state: CertificateState, validityMs: number): 'stage' | 'promote' | undefined {
  if (!state.staged) return state.remainingMs <= validityMs / 3 ? 'stage' : undefined;
  const propagationMs = Math.min(60_000, validityMs / 10);
  // One configuration that cannot be written must not let the certificate run out for all.
  const lastChance = state.remainingMs <= propagationMs;
  return state.trustedForMs >= propagationMs || lastChance ? 'promote' : undefined;
}
