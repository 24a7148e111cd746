/** Turns a member's `pool` into an entry of its ring's spec. */
import type { k8s } from 'cdk8s-plus-28';
import type { IConstruct } from 'constructs';
import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import { type Pool, poolFields, poolSpec, poolsSpec } from '../../api/ring/pools';
import { type RingSpec, shardingOf } from '../../api/ring/schema';
import { labelSelector } from '../../api/selector';
import { quote } from '../../api/validation';
import { OBJECT_EXPECTED, checked, refuse, warn } from '../internal/props';

/** The namespaces that one member serves. All others stay with the members that have no pool. */
export interface PoolOptions {
  /**
   * The namespaces that it serves, among those of the ring.
   * @default - any
   */
  readonly namespaceSelector?: k8s.LabelSelector;
  /**
   * How many in a hundred of those it serves, from 0 to 100. They are chosen by a hash of their names, so
   * raising it only adds more. It takes none from a pool that has no `percent`.
   * @default - all that `namespaceSelector` selects
   */
  readonly percent?: number;
  /**
   * Whether its namespaces run on the members without a pool while it has no ready shard. In a sidecar ring: while it
   * has no pod, or, with `percent`, after a minute of crashes.
   * @default true
   */
  readonly fallback?: boolean;
}

const { name: workloadName, percent, fallback } = poolFields.shape;
/** The selector is strict, because one whose fields were dropped as unknown would select every namespace. */
const options = z.strictObject(
  { namespaceSelector: labelSelector.strict().optional(), percent, fallback },
  OBJECT_EXPECTED,
);

export function withPool(member: IConstruct, spec: RingSpec, workload: string, given: PoolOptions): Pool[] {
  const { pools = [], sidecar } = spec;
  if (shardingOf(spec).key === 'Object') {
    refuse(member, "pool is set, but the ring's key is Object, and pools divide namespaces: use ShardingKey.NAMESPACE");
  }
  if (sidecar?.observe)
    refuse(member, 'pool is set, but with sidecar.observe one replica does all the work: leave it out');
  const fields = checked(member, 'pool', options, given);
  const name = checked(member, 'name', workloadName, workload);
  const pool = checked(member, 'pool', poolSpec, { name, ...fields });
  if (pools.some((other) => other.name === name)) {
    refuse(
      member,
      `the ring has a pool called ${quote(name)} already: rename the workload, or leave pool out if the ring's manifest has it`,
    );
  }
  const rival = pools.find((other) => isSureToOverlap(other, pool));
  if (rival) warn(member, `its pool selects what ${rival.name} does, which comes first: give each its own namespaces`);
  return checked(member, 'pools', poolsSpec, [...pools, pool]);
}

/**
 * Two pools with a percent choose their namespaces independently. The sharder finds any other overlap, as that depends
 * on the namespaces.
 */
const isSureToOverlap = (a: Pool, b: Pool): boolean =>
  (a.percent === undefined) === (b.percent === undefined) &&
  a.percent !== 0 &&
  b.percent !== 0 &&
  [a, b].some(({ percent = 100 }) => percent === 100) &&
  isDeepStrictEqual(a.namespaceSelector ?? {}, b.namespaceSelector ?? {});
