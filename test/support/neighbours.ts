/** What a tenant can do to the sharder's writes on a real API server. Each resolves once it applies, with its undoing. */
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { type AddressInfo, type Socket, createServer } from 'node:net';
import { NAMESPACE_NAME_LABEL } from '../../src/api/labels';
import { type ObjectRef, type Resource, pathOf } from '../../src/kube/resource';
import type { LocalCluster } from '../cluster/cluster';
import { applyObjects } from '../reference/install';
import { eventually } from './eventually';
import { SHARDER_NAMESPACE, UNSEEN_USER } from './stack';

export type Undo = () => Promise<void>;

export interface Subject extends ObjectRef {
  readonly resource: Resource<any>;
}

export const POLICY = 'frozen';
export const WEBHOOK = 'tenant.example.com';
const MOST_IN_FLIGHT = 8;
const ADMISSION = 'admissionregistration.k8s.io/v1';
const UPDATES = { operations: ['UPDATE'], apiGroups: ['*'], apiVersions: ['*'] };
/** The probe is a dry run by an administrator, which rules that match only the sharder's writes let in too. */
const BY_SHARDER = `request.userInfo.username == "${UNSEEN_USER}" || request.dryRun`;

const inNamespaces = (values: unknown[]) => ({
  matchExpressions: [{ key: NAMESPACE_NAME_LABEL, operator: 'In', values }],
});
const isSubject = ({ namespace, name }: Subject) =>
  `object.metadata.name == "${name}" && request.namespace == "${namespace ?? name}"`;

/** Resolves with whether an update of the subject goes through at once. */
function isUnhindered({ client }: LocalCluster, subject: Subject): Promise<boolean> {
  const request = {
    path: pathOf(subject.resource, subject),
    query: { dryRun: 'All' },
    body: { metadata: { labels: { probe: 'x' } } },
  };
  return client
    .scoped({ timeoutMs: 1500 })
    .request({ ...request, method: 'PATCH', contentType: 'application/merge-patch+json' })
    .then(
      () => true,
      () => false,
    );
}

async function install(cluster: LocalCluster, objects: object[], probe: Subject): Promise<Undo> {
  await applyObjects(cluster, objects);
  await eventually(async () => assert.ok(!(await isUnhindered(cluster, probe)), 'the rule does not apply yet'));
  return async () => {
    await cluster.kubectl(['delete', '-f', '-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items: objects }));
    await eventually(async () => assert.ok(await isUnhindered(cluster, probe), 'the rule still applies'));
  };
}

/** A webhook whose server, on loopback, accepts connections and does no more than `onConnection`. */
async function withWebhook(
  cluster: LocalCluster,
  onConnection: (socket: Socket) => void,
  fields: object,
  probe: Subject,
): Promise<Undo> {
  const sockets = new Set<Socket>();
  const server = createServer((socket) => {
    sockets.add(
      socket
        .on('error', () => undefined)
        .on('close', () => sockets.delete(socket))
        .resume(),
    );
    onConnection(socket);
  }).unref();
  await once(server.listen({ host: '127.0.0.1', port: 0, signal: cluster.signal }), 'listening');
  const webhook = {
    name: WEBHOOK,
    clientConfig: { url: `https://127.0.0.1:${(server.address() as AddressInfo).port}` },
    sideEffects: 'None',
    admissionReviewVersions: ['v1'],
    ...fields,
  };
  const configuration = {
    apiVersion: ADMISSION,
    kind: 'ValidatingWebhookConfiguration',
    metadata: { name: 'tenant' },
    webhooks: [webhook],
  };
  const remove = await install(cluster, [configuration], probe);
  return async () => {
    await remove();
    server.close();
    for (const socket of sockets) socket.destroy();
  };
}

/** Each of the sharder's writes in the subjects' namespaces waits 10 s for a webhook, and then goes through. */
export function hangUpdates(cluster: LocalCluster, subjects: Subject[]): Promise<Undo> {
  const fields = {
    rules: [{ ...UPDATES, resources: ['*'] }],
    namespaceSelector: inNamespaces(subjects.map(({ namespace }) => namespace)),
    matchConditions: [{ name: 'the-sharder', expression: BY_SHARDER }],
    failurePolicy: 'Ignore',
    timeoutSeconds: 10,
  };
  return withWebhook(cluster, () => undefined, fields, subjects[0]);
}

/** Every update of the subject gets a 500. */
export function failUpdates(cluster: LocalCluster, subject: Subject): Promise<Undo> {
  const fields = {
    rules: [{ ...UPDATES, resources: [subject.resource.resource] }],
    namespaceSelector: inNamespaces([subject.namespace]),
    matchConditions: [{ name: 'the-subject', expression: isSubject(subject) }],
  };
  return withWebhook(cluster, (socket) => socket.destroy(), fields, subject);
}

export function refuseUpdates(cluster: LocalCluster, subject: Subject): Promise<Undo> {
  const spec = {
    matchConstraints: {
      namespaceSelector: inNamespaces([subject.namespace ?? subject.name]),
      resourceRules: [{ ...UPDATES, resources: [subject.resource.resource] }],
    },
    validations: [{ expression: `object.metadata.name != "${subject.name}"` }],
  };
  const common = { apiVersion: ADMISSION, metadata: { name: POLICY } };
  const objects = [
    { ...common, kind: 'ValidatingAdmissionPolicy', spec },
    { ...common, kind: 'ValidatingAdmissionPolicyBinding', spec: { policyName: POLICY, validationActions: ['Deny'] } },
  ];
  return install(cluster, objects, subject);
}

/** It does not wait for an answer before the next write, as tenants' writers do not wait for each other. */
export async function keepWriting({ client, signal }: LocalCluster, subject: Subject, perSecond = 50): Promise<Undo> {
  const inFlight = new Set<Promise<unknown>>();
  const write = () =>
    client.patch(subject.resource, subject, { metadata: { annotations: { at: `${performance.now()}` } } });
  await write();
  const timer = setInterval(() => {
    if (signal.aborted) clearInterval(timer);
    if (signal.aborted || inFlight.size >= MOST_IN_FLIGHT) return;
    const writing: Promise<unknown> = write()
      .catch(() => undefined)
      .then(() => inFlight.delete(writing));
    inFlight.add(writing);
  }, 1000 / perSecond);
  return async () => void (clearInterval(timer), await Promise.all(inFlight));
}

/** API Priority and Fairness works on one of the sharder's requests at a time, and turns the others away. */
export async function oneSeat(cluster: LocalCluster): Promise<Undo> {
  const apiVersion = 'flowcontrol.apiserver.k8s.io/v1';
  const level = (name: string, nominalConcurrencyShares: number) => ({
    apiVersion,
    kind: 'PriorityLevelConfiguration',
    metadata: { name },
    spec: {
      type: 'Limited',
      limited: { nominalConcurrencyShares, borrowingLimitPercent: 0, limitResponse: { type: 'Reject' } },
    },
  });
  const rule = {
    subjects: [{ kind: 'ServiceAccount', serviceAccount: { namespace: SHARDER_NAMESPACE, name: 'sharder' } }],
    resourceRules: [{ verbs: ['*'], apiGroups: ['*'], resources: ['*'], namespaces: ['*'], clusterScope: true }],
  };
  const spec = { matchingPrecedence: 2, priorityLevelConfiguration: { name: 'one-seat' }, rules: [rule] };
  // The unused level makes a share worth less than a seat.
  const items = [
    level('one-seat', 1),
    level('unused', 400),
    { apiVersion, kind: 'FlowSchema', metadata: { name: 'one-seat' }, spec },
  ];
  await applyObjects(cluster, items);
  await eventually(async () =>
    assert.match(await cluster.controlPlane.text('/metrics'), /current_limit_seats\{priority_level="one-seat"\} 1$/m),
  );
  return async () =>
    void (await cluster.kubectl(['delete', '-f', '-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items })));
}
