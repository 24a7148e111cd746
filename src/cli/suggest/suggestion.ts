/** From the evidence to a verdict, and to a ring's props if the controller fits. Nothing here reads or writes. */
import { type GroupResource, type RingSpec, resourceId } from '../../api/ring/schema';
import type { SidecarSpec } from '../../api/ring/sidecar';
import type { Evidence } from './evidence';
import { type Finding, VERDICTS, type Verdict, findingsOf } from './findings';
import { bestLayout } from './key';
import { type Layout, isWritten } from './ownership';

export interface Suggestion {
  readonly verdict: Verdict;
  /** Absent for a ring by namespace. */
  readonly key?: 'Object';
  /** As in a ring's spec. Both are absent unless the controller fits. */
  readonly resources?: RingSpec['resources'];
  readonly sidecar?: SidecarSpec;
  readonly warnings: readonly Finding[];
}

const bare = ({ group, resource }: GroupResource): GroupResource => ({ group, resource });
const unlessEmpty = <T>(items: T[]) => (items.length > 0 ? items : undefined);

export function suggestionFrom(evidence: Evidence): Suggestion {
  const layout = bestLayout(evidence);
  const warnings = findingsOf(evidence, layout);
  const verdict = VERDICTS.find((one) => warnings.some((finding) => finding.verdict === one)) ?? 'Fits';
  if (verdict === 'CannotTell') return { verdict, warnings };

  const { leases, declared } = evidence;
  const named = declared.leaderElectionLease;
  const isUsed = leases.some(({ namespace, name }) => namespace === named?.namespace && name === named.name);
  const elects = leases.length > 0 && declared.electsLeader !== false;
  return {
    verdict,
    key: layout.byObject && 'Object',
    resources: layout.reconcilers.map(({ main, controls, isShared }) => ({
      ...bare(main),
      controlledResources: unlessEmpty(controls.map(bare)),
      shared: isShared ? true : undefined,
    })),
    sidecar: {
      leaderElectionLease: isUsed ? named : undefined,
      // `leaderElectionLease` implies `electsLeader`.
      electsLeader: elects === isUsed ? undefined : elects,
      passedLeases: declared.passedLeases,
      sharedNamespaces: layout.byObject ? undefined : unlessEmpty(sharedNamespaces(evidence, layout)),
      clusterScopedWrites: unlessEmpty(layout.clusterScoped.map(bare)),
      sharedWrites: unlessEmpty(layout.central.map((one) => ({ ...bare(one), namespace: one.namespace }))),
      crossNamespaceWrites: layout.scattered.length > 0 || undefined,
    },
    warnings,
  };
}

/** A controller's own namespace has its settings, and by custom what it keeps for cluster-scoped resources. */
function sharedNamespaces({ uses, ownNamespace }: Evidence, { reconcilers, onlyWatched, central }: Layout): string[] {
  const reconcilesClusterScoped = uses.some((use) => !use.namespaced && use.watchedEverywhere && isWritten(use));
  const isSharedAlready = (use: GroupResource) =>
    central.some((one) => one.namespace === ownNamespace && resourceId(one) === resourceId(use));
  const needed = reconcilers
    .flatMap(({ controls }) => controls)
    .filter((use) => (reconcilesClusterScoped || onlyWatched.includes(use)) && !isSharedAlready(use));
  const hasOwn = needed.some(({ objects }) => objects?.some(({ namespace }) => namespace === ownNamespace));
  return hasOwn ? [ownNamespace] : [];
}
