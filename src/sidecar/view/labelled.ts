import type { Position } from '../../api/shares/map';
import {
  RECORD_LABEL,
  USED_FOR_ANNOTATION,
  positionByLabels,
  positionIn,
  recordMetadata,
  recordName,
} from '../../api/shares/records';
import type { KubeClient } from '../../kube/client';
import { ApiError, isConflict, isFromAdmission, isNotFound, unlessNotFound } from '../../kube/errors';
import { Informer } from '../../kube/informer';
import { type KubeObject, type Lease, type ObjectMeta, keyOf, leases, namespaces } from '../../kube/resource';
import { type Runnable, runAll } from '../../runtime/runnable';
import { type Context, warnOnError } from '../context';
import type { LiveMap } from '../live-map';

/** A watch pauses while a namespace is decided. */
const TIMEOUT_MS = 5000;
/** Every sidecar may be writing the record at once, and one write is enough for all. */
const MOST_ATTEMPTS = 3;

/** What a view with rules on labels reads: the Namespaces, and their records. */
export class LabelledNamespaces implements Runnable {
  readonly namespaces: Informer<KubeObject>;
  /** By namespace, why the API server will not store its record. */
  readonly refusals = new Map<string, string>();
  private readonly records: Informer<Lease> | undefined;
  private readonly client: KubeClient;

  constructor(
    private readonly context: Context,
    private readonly map: LiveMap,
    hasRecords: boolean,
  ) {
    const { client, clock, settings } = context;
    this.client = client.scoped({ timeoutMs: TIMEOUT_MS });
    this.namespaces = new Informer(client, namespaces, {
      clock,
      metadataOnly: true,
      trim: ({ metadata: { name, uid, resourceVersion, labels } }) => ({
        metadata: { name, uid, resourceVersion, labels },
      }),
      onError: warnOnError(context, 'the watch of Namespaces failed'),
    });
    if (!hasRecords) return;
    this.records = new Informer(client, leases, {
      clock,
      namespace: settings.namespace,
      labelSelector: `${RECORD_LABEL}=${settings.ring}`,
      metadataOnly: true,
      onError: warnOnError(context, 'the watch of records failed'),
    });
  }

  run(signal: AbortSignal): Promise<void> {
    return runAll(signal, this.records ? [this.namespaces, this.records] : [this.namespaces]);
  }

  /** The records have to be read after the map, because the sharder writes them before the map. */
  async whenSynced(signal: AbortSignal): Promise<void> {
    await Promise.all([this.namespaces.whenSynced(signal), this.records?.whenSynced(signal)]);
  }

  cached(name: string): ObjectMeta | undefined {
    return this.namespaces.get(name)?.metadata;
  }

  async read(name: string): Promise<ObjectMeta | undefined> {
    return (await unlessNotFound(this.client.get(namespaces, { name })))?.metadata;
  }

  /** Undefined if the record cannot be read, or is refused. To wait for a quota or a policy would stall all other namespaces. */
  async position(namespace: ObjectMeta): Promise<Position | undefined> {
    try {
      const position = await this.record(namespace);
      this.refusals.delete(namespace.name);
      return position;
    } catch (error) {
      if (!(error instanceof ApiError) || !(error.code === 403 || isFromAdmission(error))) throw error;
      this.refusals.set(namespace.name, `${error.code} ${error.summary}`);
      return undefined;
    }
  }

  /** Creates it if nobody has yet. */
  private async record({ name, uid, labels }: ObjectMeta): Promise<Position | undefined> {
    const ref = this.refOf(name);
    const usedFor = { [USED_FOR_ANNOTATION]: uid };
    const write = (stored: ObjectMeta | undefined) => {
      if (stored) {
        const metadata = { ...stored, annotations: { ...stored.annotations, ...usedFor } };
        return this.client.replace(leases, { metadata });
      }
      const wanted = positionByLabels(this.map.current?.rules, name, labels);
      const metadata = { ...ref, ...recordMetadata(this.context.settings.ring, name, wanted, usedFor) };
      return this.client.create(leases, { metadata });
    };
    let record = this.records?.get(keyOf(ref));
    for (let attempts = 1; record?.metadata.annotations?.[USED_FOR_ANNOTATION] !== uid; attempts++) {
      record = await write(record?.metadata).catch((error: unknown) => {
        if (attempts === MOST_ATTEMPTS || !(isConflict(error) || isNotFound(error))) throw error;
        return unlessNotFound(this.client.get(leases, ref));
      });
    }
    return positionIn(record.metadata.annotations);
  }

  private refOf(name: string) {
    const { namespace, ring } = this.context.settings;
    return { namespace, name: recordName(ring, name) };
  }
}
