/** What a sidecar ring's status says. The ring is green only while every shard is at work. */
import type { Fault } from '../../api/ring/conditions';
import { type RingSpec, isByRoot } from '../../api/ring/schema';
import type { ShardStatus } from '../../api/ring/shard-status';
import { listSome } from '../../api/validation';
import type { Refusal } from './evictor';
import type { Members } from './members';
import { waitOf, whyNotAtWork } from './shard-state';
import type { Shard } from './shards';
import type { MapStep } from './step';

/** A restart takes less than this, so a longer wait is a fault and not progress. */
const SLOW_MS = 60_000;

export function shardStatusOf(shard: Shard, size: Pick<ShardStatus, 'namespaces' | 'roots'>): ShardStatus {
  const { name, state, message, claim, reservation, pool, cordon, buckets } = shard;
  const [pod, follower] = [claim, reservation].flatMap((holder) => holder?.report?.pod ?? []);
  // As JSON has it, to be compared with what is stored.
  const fields = Object.entries({ message, pod, follower, pool, cordon }).filter(([, value]) => value !== undefined);
  return { name, state, ...Object.fromEntries(fields), buckets, ...size };
}

const describe = (shards: readonly Shard[]): string =>
  `${listSome(
    shards.map(
      ({ name, pool, message }) => `Shard ${name}${pool ? ` of pool ${pool}` : ''} is not at work: ${message}`,
    ),
    '; ',
  )}.`;

const notAtWork = (shards: readonly Shard[]) =>
  shards.filter(({ state, isRetiring }) => state !== 'AtWork' && !isRetiring);

export function membersFault({ missing }: Members): Fault<'Ready'> | undefined {
  if (missing.length === 0) return undefined;
  return { reason: 'MembersUnknown', message: `Cannot find ${listSome(missing)}, which spec.members.workloads names.` };
}

export function shardsFault(shards: readonly Shard[]): Fault<'ShardsAvailable'> | undefined {
  const idle = notAtWork(shards);
  if (!shards.some(({ state }) => state === 'AtWork')) {
    return { reason: 'NoShards', message: idle.length > 0 ? describe(idle) : 'The ring has no shard.' };
  }
  const failing = idle.filter(({ state, forMs }) => state === 'Crashing' || forMs >= SLOW_MS);
  return failing.length > 0 ? { reason: 'ShardNotAtWork', message: describe(failing) } : undefined;
}

interface Facts {
  readonly spec: RingSpec;
  readonly shards: readonly Shard[];
  readonly members: Members;
  readonly step: MapStep;
  readonly refusals: readonly Refusal[];
}

export function convergenceFault({
  spec,
  shards,
  members,
  step: { round, moving = 0 },
  refusals,
}: Facts): Fault<'Converged'> | undefined {
  const waiting = shards.filter(({ state }) => state === 'WaitingForLeader');
  if (waiting.length > 0) return { reason: 'WaitingForLeader', message: describe(waiting) };
  const [partly] = shards.flatMap(({ name, claim }) =>
    waitOf(claim?.report) ? `In shard ${name}, ${waitOf(claim?.report)}.` : [],
  );
  if (partly !== undefined) return { reason: 'WaitingForLeader', message: partly };
  if (members.originals.length > 0) {
    const message = `These run without this ring's sidecar, and have to be rolled: ${listSome(members.originals)}.`;
    return { reason: 'OriginalRunning', message };
  }
  if (refusals.length > 0) {
    return {
      reason: 'EvictionBlocked',
      message: `${listSome(
        refusals.map(({ pod, why }) => `Cannot evict pod ${pod}: ${why}`),
        '; ',
      )}.`,
    };
  }
  const [record] = shards.flatMap(({ claim }) => claim?.report?.refusedRecord ?? []);
  if (record !== undefined) {
    return {
      reason: 'WriteFailed',
      message: `No shard serves a namespace whose placement record is refused: ${record}.`,
    };
  }
  const stalled = shards.flatMap(({ name, reservation, followedMs = 0 }) => {
    const { pod, controller } = reservation?.report ?? {};
    const isStalled = controller === 'Crashing' || (followedMs >= SLOW_MS && controller !== 'StandingBy');
    return isStalled
      ? `Pod ${pod} does not take over shard ${name}: its controller ${whyNotAtWork(reservation?.report)}`
      : [];
  });
  if (stalled.length > 0) return { reason: 'RolloutStalled', message: `${listSome(stalled, '; ')}.` };

  const idle = notAtWork(shards);
  const followed = shards.filter(({ followedMs }) => followedMs !== undefined).map(({ name }) => name);
  const retiring = shards.filter(({ isRetiring }) => isRetiring).map(({ name }) => name);
  const settling = shards.filter(
    ({ state, role, buckets, cordon }) => state === 'AtWork' && role === 'Keeps' && buckets === 0 && !cordon,
  );
  const sentences = [
    round && `${isByRoot(spec) ? 'Buckets with roots' : 'Namespaces'} to move: ${moving}.`,
    idle.length > 0 && describe(idle),
    followed.length > 0 && `New pods are taking over ${listSome(followed)}.`,
    retiring.length > 0 && `Retiring: ${listSome(retiring)}.`,
    settling.length > 0 &&
      `Waiting to see that these new shards stay at work: ${listSome(settling.map(({ name }) => name))}.`,
  ].filter(Boolean);
  return sentences.length > 0 ? { reason: 'Moving', message: sentences.join(' ') } : undefined;
}
