/** From an AdmissionReview to its answer. What to change is decided by the ring's kind. */
import * as z from 'zod';
import { type Labels, shardLabel } from '../../api/labels';
import { resourceLabels } from '../../api/metrics';
import { resourceId } from '../../api/ring/schema';
import { type LabelChanges, type MapField, pointerTo } from '../../kube/label-patch';
import type { Context } from '../context';
import type { RingCatalog } from '../rings/catalog';
import type { ServedRing } from '../rings/served-ring';

const object = z.object({
  metadata: z
    .object({
      name: z.string().optional(),
      labels: z.record(z.string(), z.string()).nullish(),
      annotations: z.record(z.string(), z.string()).nullish(),
      ownerReferences: z
        .array(
          z.object({ apiVersion: z.string(), kind: z.string(), name: z.string(), controller: z.boolean().nullish() }),
        )
        .nullish(),
    })
    .optional(),
});

/** What we read of an AdmissionReview. Parsing leaves the objects' bodies behind. */
export const admissionReview = z.object({
  request: z.object({
    uid: z.string(),
    operation: z.string(),
    dryRun: z.boolean().nullish(),
    resource: z.object({ group: z.string(), resource: z.string() }),
    namespace: z.string().optional(),
    userInfo: z.object({ username: z.string().optional() }).optional(),
    object: object.nullish(),
    oldObject: object.nullish(),
  }),
});

export type AdmissionRequest = z.infer<typeof admissionReview>['request'];

export interface Decision {
  readonly changes: LabelChanges;
  /** What the changes are to. By default that is the labels. */
  readonly field?: MapField;
  /** The changes put back what the request tried to alter, so the user gets a warning. */
  readonly undoesUpdate?: boolean;
}

export interface Admission {
  admit(ring: ServedRing, request: AdmissionRequest): Decision | Promise<Decision>;
}

/** Answers a request for a ring with an AdmissionReview. It always allows. */
export type Review = (ringName: string, request: AdmissionRequest) => Promise<object>;

export const labelsOf = (subject: AdmissionRequest['object']): Labels | undefined =>
  subject?.metadata?.labels ?? undefined;

export const mapsOf = (subject: AdmissionRequest['object']): Record<MapField, Labels | undefined> => ({
  labels: labelsOf(subject),
  annotations: subject?.metadata?.annotations ?? undefined,
});

const NO_CHANGE: Decision = { changes: {} };

export function reviewer({ metrics }: Context, rings: RingCatalog, ownUsername: string, admission: Admission): Review {
  async function decide(ring: ServedRing, request: AdmissionRequest): Promise<Decision> {
    const stopTimer = metrics.admission.startTimer({ controllerring: ring.name });
    const isExempt = request.userInfo?.username === ownUsername || !request.object?.metadata;
    const decision = isExempt ? NO_CHANGE : await admission.admit(ring, request);
    stopTimer();
    const assigns = decision.changes[shardLabel(ring.name)] && !decision.undoesUpdate;
    // Callers are not authenticated, so a metric's labels must not come from the request.
    const resource = ring.resources.find((known) => resourceId(known) === resourceId(request.resource));
    if (assigns && resource && !request.dryRun) metrics.assignments.inc(resourceLabels(ring.name, resource));
    return decision;
  }

  return async (ringName, request) => {
    const ring = rings.get(ringName);
    const { changes, field = 'labels', undoesUpdate } = ring ? await decide(ring, request) : NO_CHANGE;
    const patch = jsonPatch(field, mapsOf(request.object)[field], changes);
    const mutation = { patchType: 'JSONPatch', patch: Buffer.from(JSON.stringify(patch)).toString('base64') };
    const warnings = [`only the sharder changes the ${field} of ring ${ringName}, so they were left as they were`];
    return {
      apiVersion: 'admission.k8s.io/v1',
      kind: 'AdmissionReview',
      response: {
        uid: request.uid,
        allowed: true,
        ...(patch.length > 0 && mutation),
        ...(patch.length > 0 && undoesUpdate && { warnings }),
      },
    };
  };
}

function jsonPatch(field: MapField, map: Labels | undefined, changes: LabelChanges): object[] {
  const operations = Object.entries(changes).map(([key, value]) => {
    const path = pointerTo(field, key);
    return value === null ? { op: 'remove', path } : { op: 'add', path, value };
  });
  return map || operations.length === 0
    ? operations
    : [{ op: 'add', path: `/metadata/${field}`, value: {} }, ...operations];
}
