/** Whether the controller fits its ring, by what the sidecars report while they enforce. */
import { settingsDigest } from '../../api/config/digest';
import { MISFIT_REFUSALS, adviceOnRefusal, otherElectionBy } from '../../api/reports/advice';
import type { Misowned, SidecarReport } from '../../api/reports/sidecar';
import type { Fault } from '../../api/ring/conditions';
import { type RingSpec, resourceId } from '../../api/ring/schema';
import { MOST_OWNERS } from '../../api/roots';
import { listSome } from '../../api/validation';
import type { Shard } from './shards';

type Misfit = Fault<'ControllerFits'> | undefined;
type Reporting = Pick<Shard, 'name' | 'state' | 'forMs'> & { readonly report: SidecarReport };

/** A controller has started all its watches after this time. */
const STARTED_MS = 60_000;

/** Reports the first misfit, with causes checked before their effects. */
export function fitFault(spec: RingSpec, shards: readonly Shard[]): Misfit {
  const holders = shards.flatMap(({ claim, ...shard }) => (claim?.report ? { ...shard, report: claim.report } : []));
  return (
    otherSettings(spec, holders) ??
    otherElection(holders) ??
    lock(holders) ??
    distrust(holders) ??
    misowned(holders) ??
    refusals(holders) ??
    unwatched(spec, holders) ??
    neverWriting(holders)
  );
}

function otherSettings(spec: RingSpec, shards: readonly Reporting[]): Misfit {
  const digest = settingsDigest(spec);
  const pods = shards.filter(({ report }) => report.settings !== digest).map(({ report }) => report.pod);
  if (pods.length === 0) return undefined;
  const message =
    `The sidecars of ${listSome(pods)} have other resources or sidecar settings than the ring. Unless a rollout is ` +
    'under way, apply the ring and its members from one synth.';
  return { reason: 'SettingsDiffer', message };
}

function otherElection(shards: readonly Reporting[]): Misfit {
  const [how] = shards
    .flatMap(({ report }) => report.observed?.writes ?? [])
    .flatMap((one) => otherElectionBy(one) ?? []);
  return how === undefined ? undefined : { reason: 'OtherElection', message: `The controller ${how}.` };
}

function lock(shards: readonly Reporting[]): Misfit {
  const [key] = shards.flatMap(({ state, report }) => (state === 'Restarting' ? [] : (report.elections?.lock ?? [])));
  if (key === undefined) return undefined;
  const message =
    `The sidecars took Lease ${key} for an election, and let every shard have it. But the controller has given it ` +
    'back and gone on, as with a lock: add its name to sidecar.passedLeases.';
  return { reason: 'LockAnswered', message };
}

function distrust(shards: readonly Reporting[]): Misfit {
  const pods = shards.filter(({ report }) => report.isDistrusted).map(({ report }) => report.pod);
  if (pods.length === 0) return undefined;
  const message =
    `In ${listSome(pods)}, a client calls kubernetes.default.svc and refuses the sidecar's certificate. Have it trust the ` +
    "service account's ca.crt, or set sidecar.redirectByName to false if it need not be filtered.";
  return { reason: 'CertificateRefused', message };
}

const MISOWNED: Record<Misowned['reason'], string> = {
  OwnerNotDeclared:
    "is owned by another of the ring's main objects, whose shard may not see it: add its resource to that one's controls",
  ObjectAdopted:
    'has been adopted. A shard sees few of the objects that it could adopt, so if the controller did that, shard it ' +
    'by namespace',
  ObjectHidden:
    'exists, and the controller tries to create it in a shard that cannot see it. Delete the object, or shard this ' +
    'controller by namespace',
  OwnersTooDeep: `has more than ${MOST_OWNERS} owners above it, so no shard serves it: shard this controller by namespace`,
};

function misowned(shards: readonly Reporting[]): Misfit {
  const [first] = shards.flatMap(({ report }) => report.misowned ?? []);
  return first && { reason: first.reason, message: `${first.object} ${MISOWNED[first.reason]}.` };
}

function refusals(shards: readonly Reporting[]): Misfit {
  for (const reason of MISFIT_REFUSALS) {
    const examples = shards.flatMap(({ name, report: { refused } }) =>
      refused[reason]?.goesOn ? `${name} may not ${refused[reason].last}` : [],
    );
    if (examples.length > 0)
      return { reason: 'WritesRefused', message: `Shard ${listSome(examples, '; ')}. ${adviceOnRefusal(reason)}` };
  }
  return undefined;
}

function unwatched({ resources }: RingSpec, shards: readonly Reporting[]): Misfit {
  const hasStarted = shards.some(({ state, forMs }) => state === 'AtWork' && forMs >= STARTED_MS);
  if (!hasStarted || shards.some(({ report }) => report.observed?.truncated)) return undefined;
  const read = new Set(shards.flatMap(({ report }) => report.observed?.reads.map(resourceId) ?? []));
  const missing = resources.map(resourceId).filter((id) => !read.has(id));
  if (missing.length === 0) return undefined;
  const message =
    `No controller has listed or watched ${listSome(missing)}. Take that out of the ring's resources, or turn on the ` +
    'part of the controller that reconciles it.';
  return { reason: 'ResourceNotWatched', message };
}

/** Many controllers leave most objects alone, so a shard's silence counts only where the others mostly write. */
function neverWriting(shards: readonly Reporting[]): Misfit {
  const all = shards.flatMap(({ name, state, report: { work } }) =>
    state === 'AtWork' && work ? { name, ...work } : [],
  );
  const writers = all.filter(({ hasWritten }) => hasWritten);
  const sumOf = (field: 'shownIn' | 'answeredIn') => writers.reduce((sum, one) => sum + one[field], 0);
  const [shown, answered] = [sumOf('shownIn'), sumOf('answeredIn')];
  if (answered < 2 || answered < shown / 2) return undefined;
  const silent = all.filter(({ hasWritten, shownIn }) => !hasWritten && shownIn >= (answered === shown ? 2 : 3));
  if (silent.length === 0) return undefined;
  const message =
    `Shard ${listSome(silent.map(({ name }) => name))} is shown work and has never written, where the other shards do. ` +
    "See its controller's log. If that waits for a lock or an election that is not a Lease, turn it off.";
  return { reason: 'ShardNeverWrites', message };
}
