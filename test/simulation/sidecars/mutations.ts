/** Sidecars and sharders that each lack one safeguard. A simulation that passes them proves nothing. */
import type { Mutation } from '../mutations';
import type { Rule } from './auditor';
import { DEFAULT_SETTINGS, type Settings } from './world';

const CLAIM = 'sidecar/claim/claim.ts';
const CLAIM_STEP = 'sidecar/claim/step.ts';
const ELECTIONS = 'sidecar/leases/elections.ts';
const RING_LEASE = 'sidecar/leases/ring-lease.ts';
const FENCE = 'sidecar/fence.ts';
const READINESS = 'sidecar/readiness.ts';
const SIDECAR = 'sidecar/sidecar.ts';
const VIEW = 'sidecar/view/namespaces.ts';
const ROOTS = 'api/roots.ts';
const ROOT_VIEW = 'sidecar/view/roots/view.ts';
const STEP = 'sharder/sidecars/step.ts';
const EVICTIONS = 'sharder/sidecars/evictions.ts';

/** A short run, in which nothing is left to chance but when the faults strike, and for how long. */
const withFaults = (faults: string[], settings: Partial<Settings> = {}): Settings => ({
  ...DEFAULT_SETTINGS,
  ...{ namespaces: 4, settleMs: 0, startMs: 1000, shardLeaseSeconds: 6, leaderLeaseSeconds: 6 },
  ...{ calmMs: 6000, faultsMs: 3000, recoveryMs: 100_000, faults },
  ...settings,
});
const byObject = (faults: string[], settings: Partial<Settings> = {}): Settings =>
  withFaults(faults, { key: 'Object', auditsObjects: true, calmMs: 15_000, ...settings });
const NO_ELECTION = { election: 'none' } as const;
const IMPATIENT = { ...NO_ELECTION, rejoinMs: 1000 };
/** One fault strikes, once the ring is at work. */
const ONCE = { calmMs: 20_000, faultsMs: 1 };
const SOON_AT_REST = { recoveryMs: 30_000 };

export const SIDECAR_MUTATIONS: readonly Mutation<Rule, Settings>[] = [
  {
    without: 'the write fence',
    breaks: 'One writer',
    edits: [[FENCE, "if (!facts.holdsLease) return 'NoLease';", '']],
    settings: withFaults(['sidecar cut off'], NO_ELECTION),
    seed: 49,
  },
  {
    without: "the fence around other shards' namespaces",
    breaks: 'One writer',
    edits: [[FENCE, 'isForeign && spec.crossNamespaceWrites', 'isForeign']],
    settings: withFaults(['write into any namespace']),
    seed: 1,
  },
  {
    without: 'the wait for the Lease of a pod that has gone',
    breaks: 'One writer',
    edits: [[CLAIM_STEP, '!claim || claim.isUs ||', '!claim?.pod || claim.isUs ||']],
    settings: withFaults(['pod deleted by force'], NO_ELECTION),
    seed: 13,
  },
  {
    without: 'the wait for a Lease that was deleted',
    breaks: 'One worker',
    edits: [['sidecar/claim/survey.ts', ' || !byName.has(claim)', '']],
    settings: withFaults(['rollout', 'Lease deleted'], { faultsMs: 8000, replicas: 1, election: 'after informers' }),
    seed: 31,
  },
  {
    without: 'the read of the map after a claim',
    breaks: 'One writer',
    edits: [[CLAIM, 'stored.uid !== this.view?.map || revisionOf(stored) !== this.view.revision', 'false']],
    settings: withFaults(['claim races a new map'], IMPATIENT),
    seed: 2,
  },
  {
    without: 'the read of the Leases before a round gives anything',
    breaks: 'One writer',
    edits: [['sharder/sidecars/sharding.ts', 'step.ifDonors !== (await writer.readDonors(stored))', 'false']],
    settings: withFaults(["sharder's Leases stall at a release"], {
      ...NO_ELECTION,
      rejoinMs: 3000,
      shardLeaseSeconds: 15,
    }),
    seed: 3,
  },
  {
    without: "the wait for a round's donors",
    breaks: 'One worker',
    edits: [['sharder/sidecars/writer.ts', 'claims.every(isClear)', 'true']],
    settings: withFaults(['pin', 'kubelet stalled'], { ...NO_ELECTION, faultsMs: 8000 }),
    seed: 17,
  },
  {
    without: "a Lease that outlasts the controller's own",
    breaks: 'One worker',
    edits: [[ELECTIONS, 'await held?.lengthen(Math.ceil(stopsAfter / 2));', '']],
    settings: withFaults(['node cut off', 'rollout'], {
      shardLeaseSeconds: 3,
      replicas: 1,
      election: 'after informers',
    }),
    seed: 32,
  },
  {
    without: 'the records',
    breaks: 'One worker',
    edits: [
      [
        'sidecar/view/labelled.ts',
        'const ref = this.refOf(name);',
        'const ref = this.refOf(name); if (ref) return positionByLabels(this.map.current?.rules, name, labels);',
      ],
    ],
    settings: withFaults(['group'], { ...NO_ELECTION, hasGroups: true }),
    seed: 3,
  },
  {
    without: 'the rule that a namespace stays in the view',
    breaks: 'No lies',
    edits: [
      [VIEW, 'if (this.owns(namespace) ||', 'if ((this.owns(namespace) && !this.outdated.includes(namespace)) ||'],
    ],
    settings: withFaults(['namespace leaves', 'evictions blocked', "sidecar's watch expired"], {
      hasSelector: true,
      replicas: 1,
      faultsMs: 15_000,
    }),
    seed: 7,
  },
  {
    without: "the journal of the sidecar's view",
    breaks: 'An ordinary life',
    edits: [[VIEW, 'else this.shown.add(entry.namespace);', '']],
    settings: withFaults(['namespace leaves', 'sidecar killed', 'pause'], {
      ...NO_ELECTION,
      hasSelector: true,
      replicas: 1,
      faultsMs: 8000,
    }),
    seed: 11,
  },
  {
    without: 'the restart for a namespace that joins with main objects',
    breaks: 'An ordinary life',
    edits: [
      [VIEW, 'hidden.hasMain ||= main;', ''],
      [VIEW, 'hidden.resources.add(resource);', 'if (!main) hidden.resources.add(resource);'],
    ],
    settings: withFaults(['namespace joins'], { hasSelector: true, replicas: 1 }),
    seed: 10,
  },
  {
    without: 'the relist for a namespace that joins',
    breaks: 'Convergence',
    edits: [[VIEW, 'this.relistsOf(resource)?.require();', '']],
    settings: withFaults(['namespace joins'], { recoveryMs: 60_000, hasSelector: true, replicas: 1 }),
    seed: 2,
  },
  {
    without: 'the wait for an unsharded leader',
    breaks: 'Never beside the original',
    edits: [[RING_LEASE, 'get isClear(): boolean {', 'get isClear(): boolean { if (this.holder) return true;']],
    settings: withFaults([], { hasOriginal: true, replicas: 1 }),
    seed: 0,
  },
  {
    without: 'the learning of a Lease that the ring does not name',
    breaks: 'Convergence',
    edits: [[ELECTIONS, "isKept && isListed('waitsFor')", 'false']],
    settings: withFaults([], { ...SOON_AT_REST, namesLease: false }),
    seed: 0,
  },
  {
    without: 'empty shares while an unsharded replica runs',
    breaks: 'Never beside the original',
    edits: [['sharder/sidecars/originals.ts', 'return !areLeft;', 'return true;']],
    settings: withFaults([], { ...NO_ELECTION, hasOriginal: true, replicas: 1 }),
    seed: 11,
  },
  {
    without: 'the wait for the original to go before its workload is scaled',
    breaks: 'One worker',
    edits: [['sharder/sidecars/members.ts', ' && originals.length === 0', '']],
    settings: withFaults([], { ...NO_ELECTION, ...SOON_AT_REST, hasOriginal: true }),
    seed: 8,
  },
  {
    without: "a follower's wait to turn ready",
    breaks: 'Green means served',
    edits: [[READINESS, 'return takingOverMs !== undefined;', 'return true;']],
    settings: withFaults(['rollout'], { replicas: 1 }),
    seed: 3,
  },
  {
    without: 'the unready predecessor, for which a follower waits',
    breaks: 'Convergence',
    edits: [[READINESS, 'askedToYieldMs !== undefined &&', 'false &&']],
    settings: withFaults(['rollout'], { ...SOON_AT_REST, replicas: 1 }),
    seed: 3,
  },
  {
    without: 'the takeover of a Lease that has run out',
    breaks: 'No single point',
    edits: [[CLAIM_STEP, 'claim.isUs || claim.hasRunOut', 'claim.isUs']],
    settings: withFaults([], { ...NO_ELECTION, ...SOON_AT_REST, replicas: 1, endsWithoutSharder: true }),
    seed: 3,
  },
  {
    without: "the eviction of a round's receivers",
    breaks: 'Convergence',
    edits: [[EVICTIONS, 'if (stale.length > 0)', 'if (false)']],
    settings: withFaults(['scale-in'], SOON_AT_REST),
    seed: 0,
  },
  {
    without: 'the eviction of a pod that has lost its shard',
    breaks: 'Convergence',
    edits: [[EVICTIONS, '[...ofShards, ...withoutShard]', 'ofShards']],
    settings: withFaults(['controller frozen'], { recoveryMs: 60_000, replicas: 1 }),
    seed: 9,
  },
  {
    without: 'the rule that a round has one donor',
    breaks: 'Bounded evictions',
    edits: [['sharder/sidecars/rounds.ts', 'donors.size < most && ', '']],
    settings: withFaults(['scale-out']),
    seed: 0,
  },
  {
    without: "the pause between one namespace's moves",
    breaks: 'No tenant stalls another',
    edits: [[STEP, 'pauses.isOver(key, now))', 'key)']],
    settings: withFaults(['restless tenant'], { ...NO_ELECTION, ...ONCE, hasGroups: true }),
    seed: 2,
  },
  {
    without: "a follower's wait for the pods before it to work",
    breaks: 'A bad release stops',
    edits: [[CLAIM, ' && hasReleaseWorked(others, us)', '']],
    settings: withFaults(['a release that leads and does nothing'], ONCE),
    seed: 0,
  },
  {
    without: 'the calling off of a round whose eviction is refused',
    breaks: 'Bounded evictions',
    edits: [[STEP, 'if (!isRefused) return', 'if (true) return']],
    settings: withFaults(['a drain is taken back while a budget blocks it'], ONCE),
    seed: 0,
  },
  {
    without: "the wait for the pods below a StatefulSet's",
    breaks: 'Bounded evictions',
    edits: [['sharder/sidecars/shards.ts', '!member?.isOrdered ||', 'true ||']],
    settings: withFaults(["a drain of a StatefulSet's pod above one that is not ready"], {
      ...ONCE,
      strategy: 'Ordered',
    }),
    seed: 1,
  },
  {
    without: 'the health of the controller',
    breaks: 'Green means served',
    edits: [[SIDECAR, 'controller: this.health.state,\n      view', "controller: 'AtWork',\n      view"]],
    settings: withFaults(['rollback'], { ...NO_ELECTION, replicas: 1 }),
    seed: 23,
  },
  {
    without: "the walk past an object's own owner",
    breaks: 'An ordinary life',
    edits: [[ROOTS, 'owner.type.owners.length === 0', 'true']],
    settings: byObject([]),
    seed: 0,
  },
  {
    without: 'one root for all members of a cycle',
    breaks: 'Convergence',
    edits: [[ROOTS, "return { is: 'Rooted', root, chain };", "return { is: 'Rooted', root: object.key, chain };"]],
    settings: byObject(['a cycle of owners']),
    seed: 1,
  },
  {
    without: 'a root for a main object whose owner is gone',
    breaks: 'One worker',
    edits: [[ROOTS, "top.type.role === 'Main' ?", 'false ?']],
    settings: byObject(['an owner that never was']),
    seed: 1,
  },
  {
    without: 'the rule that a main object stays as it was decided',
    breaks: 'An ordinary life',
    edits: [
      [ROOT_VIEW, 'this.reowned.add(object);\n    if (object.owner)', 'object.isShown = undefined; if (object.owner)'],
    ],
    settings: byObject(['an object is orphaned'], { cacheLagMs: 600, wantsBookmarks: true, faultsMs: 8000 }),
    seed: 0,
  },
  {
    without: 'the restart for an object whose root has changed',
    breaks: 'Convergence',
    edits: [[ROOT_VIEW, 'this.outdated = [...outdated];', '']],
    settings: byObject(['an object is orphaned']),
    seed: 1,
  },
  {
    without: "the fence around other shards' objects",
    breaks: 'One writer',
    edits: [['sidecar/view/roots/writes.ts', ": { refusal: 'ObjectNotOwned' }", ': {}']],
    settings: byObject(['write into any namespace']),
    seed: 3,
  },
  {
    without: 'empty shares between two keys',
    breaks: 'One worker',
    edits: [[STEP, '!isEmpty && isRehashed', 'false']],
    settings: byObject(['the key changes', 'pod deleted'], { faultsMs: 8000 }),
    seed: 0,
  },
];
