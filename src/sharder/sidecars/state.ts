/**
 * What the leader remembers of a sidecar ring from one step to the next. step.ts decides the next state.
 *
 * A running controller cannot be made to forget a namespace, so a namespace leaves a live shard only with its pod:
 *
 *     a failover    a Move from a dead shard, made at once under that shard's Lease
 *     a handover    a Move from a live shard, the _donor_. It waits for the donor's Eviction, and is then a failover.
 *     an Eviction   Requesting ⇄ Blocked
 *                       └→ Terminating → Replacing → (Overdue) → over
 *
 * A new leader rebuilds what it needs to evict no pod twice. The drain label on a Namespace names the target of its
 * handover, and the note on a shard's Lease (api/reports/sharder-note.ts) has the rest. Its timers and pauses start afresh.
 */
import type { EvictionReason, SharderNote } from '../../api/reports/sharder-note';
import type { SidecarReport } from '../../api/reports/sidecar';
import type { WeighedNamespace } from '../../placement/balanced';
import type { Hash } from '../../placement/hash-ring';
import type { Fleet } from '../../placement/pools';
import { NO_PAUSE, type Pause } from './pause';

export interface Move {
  readonly from: string | undefined;
  /** Undefined for a namespace that has left the ring. */
  readonly to: string | undefined;
  /** Why a live shard is to give it up. Undefined if it had none. */
  readonly reason?: EvictionReason;
}

export type EvictionPhase =
  /** The Eviction API has not answered. It is asked once the drain labels and the notes are written. */
  | 'Requesting'
  /** It refused, as for a PodDisruptionBudget, and is asked again for as long as the eviction is wanted. */
  | 'Blocked'
  /** It accepted. The pod still holds its Lease, and serves its namespaces. */
  | 'Terminating'
  /** The pod has stopped. Its handovers are made, and its other namespaces wait for the replacement. */
  | 'Replacing'
  /** No replacement came in time, so those go to the other shards. The next eviction waits as long again. */
  | 'Overdue';

export interface Eviction {
  readonly podUid: string;
  readonly reason: EvictionReason;
  readonly peers: readonly string[];
  readonly phase: EvictionPhase;
  /** When the phase began. */
  readonly since: number;
  readonly replacement?: string;
  /** An earlier leader began it. */
  readonly isRecovered?: boolean;
}

export interface State {
  /** By namespace, until its Namespace shows the new shard. */
  readonly moves: ReadonlyMap<string, Move>;
  /** By shard. Those of stopped sidecars aside, there is at most one. */
  readonly evictions: ReadonlyMap<string, Eviction>;
  /** By shard, the uid of a pod that has had its share. Any other shard with too little is a _newcomer_. */
  readonly established: ReadonlyMap<string, string>;
  /** The namespaces that had no label when the term began, and have none yet. Nobody may have seen one being removed. */
  readonly foundUnlabelled: readonly string[];
  readonly termStartedAt: number;
  /** The shards at the last step. */
  readonly ready: readonly string[];
  readonly live: readonly string[];
  readonly shardsChangedAt: number;
  /** When the first shard became ready, while no namespace has a live shard. */
  readonly coldSince: number | undefined;
  /** Since when pins, groups, pools or the selector have called for an eviction. */
  readonly steeredSince: number | undefined;
  /** Since when the ring has been far out of balance. */
  readonly driftedSince: number | undefined;
  /** When shards went that had no idle one to follow them. A newcomer soon after is only taking such a place. */
  readonly departures: readonly number[];
  /** The longest wait for a replacement that was in vain, and when it ended. Later waits are longer. */
  readonly waitedInVain: { readonly ms: number; readonly at: number } | undefined;
  /** One for each cause of evictions that could repeat without end. */
  readonly pauses: Readonly<Record<'steering' | 'drain' | 'drift' | 'stopped', Pause>>;
}

/** A state while a step is changing it. */
export type Draft = { -readonly [K in Exclude<keyof State, 'moves' | 'evictions' | 'established'>]: State[K] } & {
  readonly moves: Map<string, Move>;
  readonly evictions: Map<string, Eviction>;
  readonly established: Map<string, string>;
};

export interface SeenNamespace extends WeighedNamespace {
  /** What its shard label says. `shard` differs only if somebody took that label from a live shard. */
  readonly label: string | undefined;
  /** The value of its drain label. */
  readonly movingTo: string | undefined;
  /** The shard of a Namespace of this name that was deleted a moment ago. */
  readonly formerShard?: string | undefined;
  readonly isCovered: boolean;
  /** Writes of its labels keep failing, so nothing waits for them. */
  readonly isStuck: boolean;
  /** A write of its labels hangs. Its move goes on, and no eviction waits for it. */
  readonly isSlow?: boolean;
}

export interface SeenShard {
  readonly report: SidecarReport | undefined;
  readonly note: SharderNote;
  readonly renewedAt: number;
  readonly isRejoining: boolean;
}

/** `Gone`: there is no pod of that name and uid. */
export type EvictionAnswer =
  { readonly kind: 'Accepted' | 'Gone' } | { readonly kind: 'Refused'; readonly why: string };

export interface Observation extends Fleet {
  readonly now: number;
  /** Those that the ring covers, and any other that has its labels. */
  readonly namespaces: ReadonlyMap<string, SeenNamespace>;
  /** Those that have a Lease. */
  readonly shards: ReadonlyMap<string, SeenShard>;
  readonly hasNameClash: boolean;
  /** An operator has stopped handovers. */
  readonly isPaused: boolean;
  /** By the pod's uid, for as long as a Lease reports that pod. */
  readonly answers: ReadonlyMap<string, EvictionAnswer>;
  /** A sweep has ended, even if it failed. */
  readonly wasSwept: boolean;
  /** When the last sweep began that counted every main resource. */
  readonly countedAt: number | undefined;
  /** Set under `weightBy: Load`. While it is `Measuring`, the weights may be those of a burst. */
  readonly load?: 'Measuring' | 'Smoothed';
  readonly settleMs: number;
  /** How long an evicted pod's namespaces wait for its replacement, while replacements come in time. */
  readonly replacementMs: number;
  /** Set under Hash placement. */
  readonly hash: Hash | undefined;
}

/** The state at the start of a term, from what earlier leaders wrote. */
export function recoverState({ now, namespaces, shards }: Observation): State {
  const moves = new Map<string, Move>();
  for (const { name, shard, movingTo } of namespaces.values()) {
    if (shard !== undefined && movingTo !== undefined && movingTo !== shard) {
      moves.set(name, { from: shard, to: movingTo, reason: 'Rebalance' });
    }
  }
  const evictions = new Map<string, Eviction>();
  const established = new Map<string, string>();
  for (const [shard, { note }] of shards) {
    if (note.established !== undefined) established.set(shard, note.established);
    if (!note.eviction) continue;
    const { accepted, ...eviction } = note.eviction;
    evictions.set(shard, {
      ...eviction,
      phase: accepted ? 'Terminating' : 'Requesting',
      since: now,
      isRecovered: true,
    });
  }
  const inVainMs = Math.max(0, ...[...shards.values()].map(({ note }) => note.waitedInVainMs ?? 0));
  return {
    departures: [],
    waitedInVain: inVainMs > 0 ? { ms: inVainMs, at: now } : undefined,
    moves,
    evictions,
    established,
    foundUnlabelled: [...namespaces.values()].filter(({ shard }) => shard === undefined).map(({ name }) => name),
    termStartedAt: now,
    ready: [],
    live: [],
    shardsChangedAt: now,
    coldSince: undefined,
    steeredSince: undefined,
    driftedSince: undefined,
    pauses: { steering: NO_PAUSE, drain: NO_PAUSE, drift: NO_PAUSE, stopped: NO_PAUSE },
  };
}
