/** Sidecars and sharders that each lack one rule. A simulation that passes them proves nothing. */
import type { Mutation } from '../mutations';
import type { Edit } from '../run';
import type { Rule } from './auditor';
import type { Settings } from './world';

const BARRIER = 'sidecar/view/barrier.ts';
const FENCE = 'sidecar/fence.ts';
const STEP = 'sharder/sidecars/step.ts';

const withFaults = (...faults: string[]): Partial<Settings> => ({
  ...{ placement: 'Balanced', election: 'before informers', replicas: 2, namespaces: 6 },
  ...{ settleMs: 5000, startMs: 1000, faultsMs: 20_000, faults },
});

/** All depths are shown at once, and writes are let through as soon as they have been. */
const NO_BARRIER: Edit[] = [
  [BARRIER, 'if (!(await this.whenRead(resources, upTo, signal))) return;', ''],
  [FENCE, "return 'NamespaceGaining';", 'return undefined;'],
];
const NO_FENCE: Edit = [FENCE, "if (!facts.holdsLease) return 'NoLease';", 'if (write) return undefined;'];

export const SIDECAR_MUTATIONS: readonly Mutation<Rule, Settings>[] = [
  {
    without: 'the barrier',
    breaks: 'Children first',
    edits: NO_BARRIER.slice(0, 1),
    settings: withFaults('scale-in'),
    seed: 0,
  },
  {
    without: 'the barrier',
    breaks: 'No duplicates',
    edits: NO_BARRIER,
    settings: withFaults('scale-in'),
    seed: 0,
  },
  {
    without: 'the order of the barrier',
    breaks: 'Children first',
    edits: [[BARRIER, '.reverse()', '']],
    settings: withFaults('scale-in'),
    seed: 0,
  },
  {
    without: 'the write fence',
    breaks: 'One writer',
    edits: [NO_FENCE],
    settings: { ...withFaults('sidecar cut off'), election: 'none', shardLeaseSeconds: 6 },
    seed: 0,
  },
  {
    without: "the fence around other shards' namespaces",
    breaks: 'One writer',
    edits: [[FENCE, "spec.crossNamespaceWrites ? undefined : 'NamespaceNotOwned'", 'undefined']],
    settings: withFaults('write into any namespace'),
    seed: 0,
  },
  {
    without: 'the eviction before a handover',
    breaks: 'One worker',
    edits: [
      [
        STEP,
        'const isLiveNow = isOnLiveShard(view, namespace.shard);',
        'const isLiveNow = !move && isOnLiveShard(view, namespace.shard);',
      ],
      [STEP, 'leasesToHold: [...losers]', 'leasesToHold: [...losers].filter((name) => !isOnLiveShard(view, name))'],
    ],
    settings: withFaults('scale-out'),
    seed: 0,
  },
  {
    without: 'the eviction of stopped sidecars',
    breaks: 'Convergence',
    edits: [[STEP, 'evictStopped(state, viewOf(seen, state));', '']],
    settings: withFaults('sidecar killed'),
    seed: 0,
  },
  {
    without: 'the wait for a rolling update',
    breaks: 'Bounded evictions',
    edits: [['membership/pod-names.ts', '!== template) return true;', '!== template) return false;']],
    settings: { ...withFaults('rolling update'), kind: 'Deployment', minReadyMs: 12_000 },
    seed: 1,
  },
  {
    without: 'the notes on the Leases',
    breaks: 'Bounded evictions',
    edits: [
      ['sharder/sidecars/state.ts', 'for (const [shard, { note }] of shards)', 'for (const [shard, { note }] of [])'],
    ],
    settings: {
      ...withFaults('scale-out', 'ring edited'),
      kind: 'Deployment',
      placement: 'Hash',
      faultsMs: 40_000,
      aim: 0.3,
    },
    seed: 8,
  },
  {
    without: 'the putting back of a removed label',
    breaks: 'One worker',
    edits: [
      ['sharder/sidecars/records.ts', 'this.isLive(previous.shard)) shard = previous.shard;', 'false) shard = label;'],
    ],
    settings: { ...withFaults('label removed'), replicas: 3 },
    seed: 1,
  },
  {
    without: 'the wait for an unsharded leader',
    breaks: 'Never beside the original',
    edits: [['sidecar/sidecar.ts', 'this.ringLease?.isHeld() ?? true', 'true']],
    settings: withFaults('unsharded replica'),
    seed: 0,
  },
  {
    without: "the marker of a sidecar's restart",
    breaks: 'No lies',
    edits: [['sidecar/sidecar.ts', "this.becomeObsolete('SidecarRestarted')", 'void 0']],
    settings: { ...withFaults('sidecar killed', "sidecar's watch expired"), election: 'none' },
    seed: 66,
  },
  {
    without: 'the rule that a re-created namespace stays in the view',
    breaks: 'No lies',
    edits: [
      [
        'sidecar/view/owned-namespaces.ts',
        'if (!this.uids.has(name)) this.options.view.add(name);',
        'this.options.view.add(name);',
      ],
    ],
    settings: { ...withFaults('re-created Namespace', "sidecar's watch expired"), cacheLagMs: 600, replicas: 1 },
    seed: 51,
  },
  {
    without: 'the return of a re-created namespace to its shard',
    breaks: 'One worker',
    edits: [['sharder/sidecars/placing.ts', 'isOnLiveShard(view, formerShard)', 'false']],
    settings: { ...withFaults('re-created Namespace', "sidecar's watch stalled"), replicas: 3 },
    seed: 8,
  },
];
