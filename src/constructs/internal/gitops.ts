/**
 * Annotations for Argo CD and Flux. Flux needs no waves: it applies CRDs and Namespaces first by itself.
 *
 * Nothing namespaced goes before wave 0, where a Namespace that the user emits would be.
 */

const WAVE = 'argocd.argoproj.io/sync-wave';
const OPTIONS = 'argocd.argoproj.io/sync-options';
const SKIP_DRY_RUN = 'SkipDryRunOnMissingResource=true';

/** Deleting these would delete or stop much more than themselves, so Argo CD and Flux must not do it in passing. */
const KEEP = ['Prune=false', 'Delete=false'];
const FLUX_KEEP = { 'kustomize.toolkit.fluxcd.io/prune': 'disabled' };

/** For Namespaces and the CRD. */
export const FOUNDATION = { [WAVE]: '-1', [OPTIONS]: KEEP.join(), ...FLUX_KEEP };

/** For a kind whose CRD may come from another Application. */
export const FOREIGN_KIND = { [OPTIONS]: SKIP_DRY_RUN };

/** For a ConfigMap named by content: the old pods mount the old one until the rollout ends. */
export const PRUNE_LAST = { [OPTIONS]: 'PruneLast=true' };

/** For a controller's Deployment, and for what Argo CD finds unhealthy without it. */
export const AFTER_RING = { [WAVE]: '2' };

/** A ring comes after the sharder. What its manifest states is kept. */
export function ringAnnotations(stated: Record<string, string> = {}): Record<string, string> {
  const options = [...KEEP, SKIP_DRY_RUN, ...(stated[OPTIONS]?.split(',') ?? [])].map((option) => option.trim());
  const byName = new Map(options.filter(Boolean).map((option) => [option.split('=')[0], option]));
  return { [WAVE]: '1', ...FLUX_KEEP, ...stated, [OPTIONS]: [...byName.values()].join() };
}
