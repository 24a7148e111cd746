/** What the sidecars have refused, and what a user can do about it. A pod wrote every text in a report. */
import { MISFIT_REFUSALS, adviceOnRefusal } from '../../api/reports/advice';
import type { SidecarReport } from '../../api/reports/sidecar';
import { counted } from '../terminal';

/** The writes that these sidecars have refused since they started, by reason, the most first. */
export function refusalsOf(
  reports: Iterable<readonly [shard: string, report: SidecarReport]>,
  isWanted: (last: string) => boolean = () => true,
) {
  const each = [...reports]
    .flatMap(([shard, { refused }]) => Object.entries(refused).map(([reason, seen]) => ({ reason, shard, ...seen })))
    .filter(({ count, last }) => count > 0 && isWanted(last))
    .sort((a, b) => b.count - a.count);
  return each
    .filter((one) => one === each.find(({ reason }) => reason === one.reason))
    .map(({ reason, shard, last }) => ({
      reason,
      count: each.reduce((sum, other) => sum + (other.reason === reason ? other.count : 0), 0),
      example: `${last}, by ${shard}`,
      /** The ring's props do not fit the controller, and the controller has not restarted since the last refusal. */
      lasting: MISFIT_REFUSALS.includes(reason) && each.some((other) => other.reason === reason && !other.isOver),
      advice: adviceOnRefusal(reason),
    }))
    .sort((a, b) => b.count - a.count);
}

/** A report keeps one example of each reason, so these are not all that were refused there. */
export const refusalsIn = (reports: ReadonlyMap<string, SidecarReport>, namespace: string) =>
  refusalsOf(reports, (last) => last.endsWith(` in ${namespace}`));

export type Refusal = ReturnType<typeof refusalsOf>[number];

export const describeRefusal = ({ reason, count, example, advice }: Refusal): string =>
  `${counted(count, 'write')} refused as ${reason}, such as ${example}. ${advice}`;
