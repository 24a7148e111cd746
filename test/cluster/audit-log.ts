/** The API server's audit log of writes. */
import { closeSync, fstatSync, openSync, readSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

const WRITES = ['create', 'update', 'patch', 'delete', 'deletecollection'];

/** With the stored object for Leases, so that the log also says who held what, and when. */
const POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  omitManagedFields: true,
  rules: [
    {
      level: 'RequestResponse',
      verbs: WRITES,
      resources: [{ group: 'coordination.k8s.io', resources: ['leases'] }],
    },
    { level: 'Metadata', verbs: WRITES },
  ],
};

export interface StoredObject {
  readonly metadata: { name: string; uid: string; resourceVersion: string };
  readonly spec?: { holderIdentity?: string };
}

/** A write that reached the API server, whatever the answer was. */
export interface Write {
  readonly verb: string;
  readonly group: string;
  readonly resource: string;
  readonly subresource?: string;
  /** Undefined for a cluster-scoped object, a Namespace included. */
  readonly namespace?: string;
  /** Undefined for a create with `generateName`. */
  readonly name?: string;
  readonly user: string;
  /** Whom that user acted as. */
  readonly impersonated?: string;
  /** The pod that the caller's token is bound to. */
  readonly pod?: string;
  readonly podUid?: string;
  readonly code: number;
  /** In milliseconds since 1970. The write took effect between the two. */
  readonly receivedAt: number;
  readonly answeredAt: number;
  /** What a successful create, update or patch of a Lease left behind. */
  readonly stored?: StoredObject;
}

interface AuditEvent {
  verb: string;
  requestURI: string;
  user: { username: string; extra?: Record<string, string[]> };
  impersonatedUser?: { username: string };
  objectRef?: { apiGroup?: string; resource: string; subresource?: string; namespace?: string; name?: string };
  responseStatus?: { code: number };
  responseObject?: StoredObject;
  requestReceivedTimestamp: string;
  stageTimestamp: string;
}

/** `Date.parse` drops the microseconds. */
const timeOf = (text: string) => Date.parse(text) + Number(/\.\d{3}(\d{3})/.exec(text)?.[1] ?? 0) / 1000;

function toWrite({ verb, user, objectRef, responseStatus, responseObject, ...event }: AuditEvent): Write[] {
  if (!objectRef || /[?&]dryRun=/.test(event.requestURI)) return [];
  const { apiGroup: group = '', resource, subresource, namespace, name } = objectRef;
  const code = responseStatus?.code ?? 0;
  return [
    {
      verb,
      group,
      resource,
      subresource,
      namespace: resource === 'namespaces' ? undefined : namespace,
      name,
      user: user.username ?? '',
      impersonated: event.impersonatedUser?.username,
      pod: user.extra?.['authentication.kubernetes.io/pod-name']?.[0],
      podUid: user.extra?.['authentication.kubernetes.io/pod-uid']?.[0],
      code,
      receivedAt: timeOf(event.requestReceivedTimestamp),
      answeredAt: timeOf(event.stageTimestamp),
      stored: code < 300 && !verb.startsWith('delete') ? responseObject : undefined,
    },
  ];
}

export class AuditLog {
  private readonly file: string;
  private readonly read: Write[] = [];
  private offset = 0;

  constructor(private readonly dir: string) {
    this.file = join(dir, 'audit.log');
  }

  /** For kube-apiserver. */
  flags(): Record<string, string | number> {
    const policy = join(this.dir, 'audit-policy.json');
    writeFileSync(policy, JSON.stringify(POLICY));
    // In megabytes. At the default of 100, a long run's log would be rotated.
    return { 'audit-policy-file': policy, 'audit-log-path': this.file, 'audit-log-maxsize': 100_000 };
  }

  /** All so far, in the order in which they were answered. Dry runs are left out. */
  writes(): readonly Write[] {
    const file = openSync(this.file, 'r');
    const added = Buffer.alloc(fstatSync(file).size - this.offset);
    readSync(file, added, 0, added.length, this.offset);
    closeSync(file);
    const whole = added.lastIndexOf('\n') + 1;
    this.offset += whole;
    for (const line of added.toString('utf8', 0, whole).split('\n')) {
      if (line) this.read.push(...toWrite(JSON.parse(line)));
    }
    return this.read;
  }
}
