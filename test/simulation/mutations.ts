/** Sharders that each lack one rule. A simulation that passes them proves nothing. */
import type { Rule } from './auditor';
import type { Edit } from './run';
import type { Settings } from './world';

export interface Mutation<Broken = Rule, Under = Settings> {
  readonly without: string;
  readonly breaks: Broken;
  readonly edits: readonly Edit[];
  /** Those under which the rule matters often. With all faults mixed, it may do so in one run of thousands. */
  readonly settings: Partial<Under>;
  /** One whose run breaks the promise. If a change of the source ends that, the test searches on, and prints the next. */
  readonly seed: number;
}

const STEP = 'sharder/namespaces/step.ts';
const RELABEL = 'sharder/namespaces/relabel.ts';
const WRITES = 'sharder/namespaces/writes.ts';
const ADMISSION = 'sharder/namespaces/admission.ts';
const SHARDING = 'sharder/namespaces/sharding.ts';
const TRACKER = 'sharder/leases/tracker.ts';

const PINS_ARE_FOLLOWED = { placement: 'Balanced', settleMs: 0, mayWatch: true };
const withFaults = (...faults: string[]) => ({ ...PINS_ARE_FOLLOWED, faults });

const SHORT_AND_AIMED = { faultsMs: 3000, aim: 0.3, rejoinMs: 0 };

const NEVER_TAKES_A_LEASE: Edit[] = [
  [RELABEL, 'toLabel: free, leasesToHold: dead', 'toLabel: free, leasesToHold: []'],
  ['sharder/namespaces/reconciler.ts', "healthOf(shard) === 'dead'", 'false'],
  ['sharder/leases/step.ts', "facts.hasReadyShard ? 'take' : 'release'", "'release'"],
];
const SHARDS_COME_BACK = { ...withFaults('shard leaves', 'shard back at once', 'slow API server'), rejoinMs: 0 };

export const MUTATIONS: readonly Mutation[] = [
  {
    without: 'the order of drains',
    breaks: 'Children first',
    edits: [[STEP, 'writes: drainWrites(top,', 'writes: drainWrites(toDrain,']],
    settings: withFaults(),
    seed: 3,
  },
  {
    without: 'the order of labels',
    breaks: 'Children first',
    edits: [[RELABEL, '.reverse()', '']],
    settings: withFaults(),
    seed: 0,
  },
  {
    without: 'the rule that an owner waits for a child that is slow or refuses',
    breaks: 'Children first',
    edits: [[WRITES, 'this.missingChildren.get(object.uid)', 'undefined']],
    settings: withFaults('object refuses', 'slow webhook', 'shard leaves'),
    seed: 12,
  },
  {
    without: 'the drain before a release',
    breaks: 'One owner',
    edits: [[STEP, 'const toDrain = mainOnOtherShards(seen, undefined);', 'const toDrain = [];']],
    settings: { ...withFaults('Namespace out of the ring for a while', 'stale shard cache'), quietMs: 1000 },
    seed: 3,
  },
  {
    without: 'the quiet period',
    breaks: 'One namespace, one shard',
    edits: [[STEP, 'halfMs = seen.quietMs / 2', 'halfMs = 0']],
    settings: { ...withFaults('stale shard cache'), reconcileMs: 1500 },
    seed: 20,
  },
  {
    without: "the hold on a dead shard's Lease",
    breaks: 'One owner',
    edits: NEVER_TAKES_A_LEASE,
    settings: SHARDS_COME_BACK,
    seed: 18,
  },
  {
    without: "the hold on a dead shard's Lease",
    breaks: 'One namespace, one shard',
    edits: NEVER_TAKES_A_LEASE,
    settings: SHARDS_COME_BACK,
    seed: 8,
  },
  {
    without: 'the renewal of that hold',
    breaks: 'One namespace, one shard',
    edits: [
      ['sharder/leases/step.ts', "> renewEveryMs ? 'take' : undefined", '&& undefined'],
      ['sharder/leases/holds.ts', 'return isRecent && (', 'return ('],
    ],
    settings: { ...withFaults('shard leaves', 'label writes lost'), rejoinMs: 0 },
    seed: 639,
  },
  {
    without: 'the drain timeout',
    breaks: 'No orphans',
    edits: [['sharder/namespaces/observation.ts', 'now - before.progressAt >= drainTimeoutMs', 'false']],
    settings: withFaults('drain never acknowledged'),
    seed: 0,
  },
  {
    without: 'the undoing of updates',
    breaks: 'One owner',
    edits: [[ADMISSION, 'changes: admitUpdate(ring, update)', 'changes: {}']],
    settings: { ...withFaults('replace that drops labels', 'stale shard cache'), quietMs: 1000 },
    seed: 36,
  },
  {
    without: 'a value of its own for each drain',
    breaks: 'One namespace, one shard',
    edits: [['sharder/namespaces/reconciler.ts', 'String(+this.context.clock.date())', "'true'"]],
    settings: { ...withFaults('stale shard cache', 'pause', 'cordon'), quietMs: 1000 },
    seed: 1794,
  },
  {
    without: 'the replacing of copied labels',
    breaks: 'One namespace, one shard',
    edits: [
      [
        ADMISSION,
        'return changesTo(ring, object.labels,',
        'return object.labels?.[shardLabel(ring)] ? {} : changesTo(ring, {},',
      ],
    ],
    settings: withFaults('copied labels'),
    seed: 5,
  },
  {
    without: 'a limit on the age of a placement',
    breaks: 'One namespace, one shard',
    edits: [['sharder/webhook/placements.ts', 'Math.min(LONGEST_AGE_MS, quietSeconds * 500)', 'Infinity']],
    settings: withFaults(),
    seed: 6,
  },
  {
    without: 'the watermark',
    breaks: 'One namespace, one shard',
    edits: [
      ['sharder/watermark/verified-cache.ts', 'now - readAt < maxAgeMs && this.namespaces.version >= version', 'true'],
    ],
    settings: withFaults('stalled watch'),
    seed: 9,
  },
  {
    without: 'the resync of moves that have started',
    breaks: 'No orphans',
    edits: [[SHARDING, 'this.reconciler.resync(this.mover.underWay);', '']],
    settings: { ...withFaults('shard back at once', 'late timers'), ...SHORT_AND_AIMED },
    seed: 1793,
  },
  {
    without: 'the rule that a read cannot make the mover forget a namespace',
    breaks: 'No orphans',
    edits: [
      [
        'sharder/namespaces/reconciler.ts',
        'this.mover.namespaces.noteRead(namespace);',
        'this.mover.namespaces.noteRead(namespace); else this.mover.namespaces.entries.delete(namespace.name);',
      ],
    ],
    settings: { ...withFaults('Namespace unselected for a moment', 'slow API server'), ...SHORT_AND_AIMED },
    seed: 307,
  },
  {
    without: 'the rule that a conflict on one Lease restarts no clock',
    breaks: 'Timely failover',
    edits: [
      [TRACKER, 'await this.readAgain(ref);', '{ this.informer.relist(); this.informer.healthy = false; }'],
      [TRACKER, 'if (!this.informer.connected) return;', ''],
      [TRACKER, 'if (now - period.until <=', 'if (this.informer.connected && now - period.until <='],
    ],
    settings: withFaults('conflicts in another ring', 'shard killed'),
    seed: 0,
  },
];
