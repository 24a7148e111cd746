import { resourceId } from '../../api/ring/schema';
import type { Runnable } from '../../runtime/runnable';
import type { Context } from '../context';
import type { KnownShards } from '../leases/known-shards';
import type { ServedRing } from '../rings/served-ring';
import { type Admission, type AdmissionRequest, type Decision, labelsOf } from '../webhook/review';
import { GeneratedNames } from './generated-names';
import { admitObject, objectKey } from './step';

/** Gives an object without a shard the one that its key hashes to. */
export class ObjectAdmission implements Admission, Runnable {
  private readonly generatedNames: GeneratedNames;

  constructor(
    context: Context,
    private readonly shards: KnownShards,
  ) {
    this.generatedNames = new GeneratedNames(context, shards);
  }

  run(signal: AbortSignal): Promise<void> {
    return this.generatedNames.run(signal);
  }

  admit(ring: ServedRing, request: AdmissionRequest): Decision {
    const resource = ring.resources.find((candidate) => resourceId(candidate) === resourceId(request.resource));
    if (!resource) return { changes: {} };
    const namespace = resource.namespaced ? request.namespace : undefined;
    const key = objectKey(ring.resources, resource, { ...request.object?.metadata, namespace });
    if (key === undefined && resource.main && !request.dryRun) this.generatedNames.expect(ring, resource, namespace);
    return { changes: admitObject(ring.name, labelsOf(request.object), key && this.shards.shardFor(ring, key)) };
  }
}
