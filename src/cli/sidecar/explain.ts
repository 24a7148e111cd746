/** Why a namespace of a sidecar ring is on its shard, and what keeps it from being served. */
import { DEFAULT_POOL } from '../../api/ring/pools';
import { positionByLabels } from '../../api/shares/records';
import { quote } from '../../api/validation';
import type { Described } from '../census';
import { steeringFor } from '../ring';
import { describeRefusal, refusalsIn } from './refusals';
import type { Location, RingShares } from './shares';

const sentences = (...candidates: (string | false | undefined)[]): string[] =>
  candidates.filter((one) => typeof one === 'string');

export function placementReasons(shares: RingShares, namespace: Described): string[] {
  const location = shares.locate(namespace);
  if (!location) return [];
  const { ring, map } = shares;
  const { shard, bucket, key, space, isNamed, isRecorded } = location;
  const byLabels = positionByLabels(map?.rules, namespace.name, namespace.labels);
  const isOutdated = byLabels.key !== key || byLabels.space !== space;
  const cordon = shares.member(shard)?.cordon;
  return sentences(
    isNamed
      ? `The shard map gives it to ${shard} by name, which overrides its bucket.`
      : `${ring.kind.placesRoots ? 'The root' : 'It'} hashes to bucket ${bucket}, which is in ${shard === undefined ? 'no share' : `the share of ${shard}`}.`,
    key !== namespace.name && `It is hashed as ${quote(key)}, so it moves with the rest of that group.`,
    isRecorded &&
      (isOutdated
        ? 'Its labels have changed since its placement record was made. The record counts until a round moves it.'
        : 'Its placement record has the pool and the group that its labels give.'),
    ...poolReasons(shares, location),
    pinReason(shares, namespace, shard),
    cordon && `${shard} is ${cordon === 'Draining' ? 'being drained' : 'cordoned, and keeps what it has'}.`,
    ring.pausedSince !== undefined && 'The ring is paused, so it leaves its shard only if that has no pod.',
  );
}

function poolReasons(shares: RingShares, { shard, pool }: Location): string[] {
  const { pools } = shares.ring;
  if (pools.length === 0) return [];
  const { percent } = pools.find(({ name }) => name === pool) ?? {};
  const why = percent === undefined ? 'whose selector matches it' : `which serves ${percent}% of the buckets`;
  const member = shares.member(shard);
  return sentences(
    pool ? `It belongs to pool ${pool}, ${why}.` : 'No pool selects it, so it belongs to the default pool.',
    member &&
      member.pool !== pool &&
      `It is served outside that pool: ${shard} is in pool ${member.pool ?? DEFAULT_POOL}.`,
  );
}

function pinReason(shares: RingShares, namespace: Described, shard: string | undefined): string | undefined {
  const { pin } = steeringFor(shares.ring, namespace);
  if (pin === undefined) return undefined;
  if (shares.ring.sharding.placement === 'Hash') return `Its pin to ${quote(pin)} is ignored under Hash placement.`;
  if (pin === shard) return `It is pinned to ${pin}.`;
  const target = shares.member(pin);
  if (!target) return `Its pin has lapsed: there is no shard ${quote(pin)}.`;
  return `It is pinned to ${pin}, ${target.cordon ? 'which is cordoned' : 'and has yet to move there'}.`;
}

/** What else the sidecars say that bears on the namespace. */
export function sidecarNotes(shares: RingShares, namespace: Described): string[] {
  const { ring, reports } = shares;
  return sentences(
    ring.spec.sidecar?.sharedNamespaces?.includes(namespace.name) === true &&
      'The namespace is shared: every shard sees its controlled resources.',
    ...refusalsIn(reports, namespace.name).map(describeRefusal),
  );
}
