import * as z from 'zod';
import { type Labels, shardLabel } from '../../api/labels';
import { resourceId } from '../../api/ring';
import { type LabelChanges, admitCreate, admitUpdate } from '../namespaces/admission';
import { admitObject, objectKey } from '../objects/step';
import { groupOf } from '../../kube/resource';
import type { Context } from '../context';
import type { Replica } from '../leader';
import type { Ring } from '../rings/catalog';
import { KnownShards } from '../leases/known-shards';
import { NamelessObjects } from '../objects/generated-names';
import { Placements } from './placements';
import { SealedCache } from '../watermark/verified-cache';

const object = z.object({
  metadata: z
    .object({
      name: z.string().optional(),
      labels: z.record(z.string(), z.string()).nullish(),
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

type Request = z.infer<typeof admissionReview>['request'];

/** Answers a request for a ring with an AdmissionReview. It always allows. */
export type Review = (ringName: string, request: Request) => Promise<object>;

const labelsOf = (subject: Request['object']): Labels | undefined => subject?.metadata?.labels ?? undefined;

export function reviewer(context: Context, replica: Replica): Review {
  const { rings, leases, namespaces, hash, username: ownUsername } = replica;
  const { metrics } = context;
  const shards = new KnownShards(leases, hash);
  const placements = new Placements(context, shards, new SealedCache(context, namespaces));
  const nameless = new NamelessObjects(context, shards);

  function decideByObject(ring: Ring, request: Request): LabelChanges {
    const resource = ring.resources.find((candidate) => resourceId(candidate) === resourceId(request.resource));
    if (!resource) return {};
    const namespace = resource.namespaced ? request.namespace : undefined;
    const key = objectKey(ring.resources, resource, { ...request.object?.metadata, namespace });
    if (key === undefined && resource.main && !request.dryRun) nameless.expect(ring, resource, namespace);
    return admitObject(ring.name, labelsOf(request.object), key && shards.shardFor(ring, key));
  }

  async function decide(ring: Ring, request: Request): Promise<LabelChanges> {
    const { operation, resource, namespace } = request;
    const username = request.userInfo?.username ?? '';
    if (username === ownUsername || !request.object?.metadata) return {};
    if (ring.sharding.key === 'Object') return decideByObject(ring, request);

    const labels = labelsOf(request.object);
    const isNamespace = resource.group === '' && resource.resource === 'namespaces';
    if (operation === 'UPDATE') {
      return admitUpdate(ring, { username, isNamespace, labels, oldLabels: labelsOf(request.oldObject) });
    }
    if (operation !== 'CREATE') return {};
    const placement = namespace && !isNamespace ? await placements.of(ring, namespace) : undefined;
    return admitCreate(ring.name, { labels, ownedByRingKind: isOwnedByRingKind(ring, request) }, placement);
  }

  async function measured(ring: Ring, request: Request): Promise<LabelChanges> {
    const controllerring = ring.name;
    const stopTimer = metrics.admission.startTimer({ controllerring });
    const changes = await decide(ring, request);
    stopTimer();
    const assigns = changes[shardLabel(ring.name)] && !isUndoing(ring, request);
    if (assigns && !request.dryRun) metrics.assignments.inc({ controllerring, ...request.resource });
    return changes;
  }

  return async (ringName, request) => {
    const ring = rings.get(ringName);
    const changes = ring ? await measured(ring, request) : {};
    const patch = jsonPatch(labelsOf(request.object), changes);
    const mutation = { patchType: 'JSONPatch', patch: Buffer.from(JSON.stringify(patch)).toString('base64') };
    const warnings = [`only the sharder changes the labels of ring ${ringName}, so they were left as they were`];
    return {
      apiVersion: 'admission.k8s.io/v1',
      kind: 'AdmissionReview',
      response: {
        uid: request.uid,
        allowed: true,
        ...(patch.length > 0 && mutation),
        ...(patch.length > 0 && ring && isUndoing(ring, request) && { warnings }),
      },
    };
  };
}

const isUndoing = ({ sharding }: Ring, { operation }: Request): boolean =>
  sharding.key === 'Namespace' && operation === 'UPDATE';

function isOwnedByRingKind(ring: Ring, request: Request): boolean {
  const owner = request.object?.metadata?.ownerReferences?.find(({ controller }) => controller);
  return (
    !!owner && ring.resources.some(({ group, kind }) => kind === owner.kind && group === groupOf(owner.apiVersion))
  );
}

function jsonPatch(labels: Labels | undefined, changes: LabelChanges): object[] {
  const operations = Object.entries(changes).map(([key, value]) => {
    const path = `/metadata/labels/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`;
    return value === null ? { op: 'remove', path } : { op: 'add', path, value };
  });
  return labels || operations.length === 0
    ? operations
    : [{ op: 'add', path: '/metadata/labels', value: {} }, ...operations];
}
