/** `spec.members`: what the ring was defined with, and what has been added to it since. */
import type { IConstruct } from 'constructs';
import * as z from 'zod';
import { type MemberWorkload, ringSpec } from '../../api/ring/schema';
import { quote } from '../../api/validation';
import { refuse } from '../internal/props';

const { shards, workloads } = ringSpec.shape.members.unwrap().shape;
const { maxItems: MOST_WORKLOADS = Infinity } = z.toJSONSchema(workloads);

export const shardCount = shards;

/** A workload that the ring's manifest names already keeps its count there, unless it brings one. */
export function mergedWorkloads(
  ring: IConstruct,
  defined: readonly MemberWorkload[] = [],
  added: readonly MemberWorkload[] = [],
): MemberWorkload[] {
  const names = added.map(({ name }) => name);
  const repeated = names.find((name, index) => names.indexOf(name) !== index);
  if (repeated) refuse(ring, `two members are called ${quote(repeated)}, and so would their shards be: rename one`);

  const byName = new Map(defined.map((workload) => [workload.name, workload]));
  for (const workload of added) byName.set(workload.name, { ...byName.get(workload.name), ...workload });
  if (byName.size > MOST_WORKLOADS) refuse(ring, `it has ${byName.size} members: use at most ${MOST_WORKLOADS}`);
  return [...byName.values()];
}
