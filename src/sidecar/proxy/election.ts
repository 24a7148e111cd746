/** The HTTP side of the controller's leader election. It answers in JSON, which client-go reads whatever it asked for. */
import { resourceId } from '../../api/ring/schema';
import { messageOf } from '../../kube/errors';
import { type ObjectRef, leases } from '../../kube/resource';
import { EXPLANATIONS } from '../fence';
import { type ResourceRequest, timeoutMsOf } from '../request';
import type { ElectionAnswer } from '../sidecar';
import { decodeLease } from '../wire/lease';
import type { Exchange } from './exchange';
import { StatusError, unavailable } from './status';

/** The Lease that the sidecar answers for, if the request is for one. */
export function electionLeaseOf(exchange: Exchange, body: Buffer): ObjectRef | undefined {
  const { request, sidecar } = exchange;
  const { namespace, verb } = request;
  if (!isForLease(request)) return undefined;
  const name = verb === 'create' && sidecar.election.covers({ namespace }) ? decode(exchange, body).name : request.name;
  if (!name) return undefined;
  if (sidecar.election.covers({ namespace, name })) return { namespace, name };
  sidecar.election.noteOther({ namespace, name });
  return undefined;
}

const isForLease = (request: ResourceRequest): boolean =>
  resourceId(request) === resourceId(leases) && request.verb !== 'watch' && !request.subresource;

export async function serveElection(exchange: Exchange, ref: ObjectRef, body: Buffer): Promise<void> {
  const answer = await answerOf(exchange, ref, body);
  if (answer === 'Conflict') throw new StatusError(409, 'the Lease has changed since it was read');
  if (typeof answer === 'string') throw unavailable(`this replica may not lead now: ${EXPLANATIONS[answer]}`);
  exchange.reply.json(exchange.request.verb === 'create' ? 201 : 200, answer);
}

async function answerOf(exchange: Exchange, ref: ObjectRef, body: Buffer): Promise<ElectionAnswer> {
  const { request, reply, sidecar } = exchange;
  if (request.verb === 'get') {
    await sidecar.beforeElectionRead(timeoutMsOf(request.query));
    // A process that has died meanwhile is no candidate.
    return reply.closed.aborted ? 'NoLease' : sidecar.readElection(ref);
  }
  if (request.verb === 'delete') return sidecar.writeElection(ref, { spec: {} });
  const { resourceVersion, spec } = decode(exchange, body);
  const current = sidecar.readElection(ref);
  if (request.verb === 'create' && typeof current !== 'string' && current.spec?.holderIdentity) {
    throw new StatusError(409, 'the Lease exists', 'AlreadyExists');
  }
  const kept = request.verb === 'patch' ? sidecar.election.read(ref).spec : {};
  return sidecar.writeElection(ref, { resourceVersion, spec: { ...kept, ...spec } });
}

function decode({ request, headers }: Exchange, body: Buffer): ReturnType<typeof decodeLease> {
  const [contentType] = headers['content-type'] ?? [];
  if (contentType?.includes('json-patch')) {
    throw new StatusError(415, 'a leader-election Lease takes an update or a merge patch, and no JSON patch');
  }
  try {
    // A merge patch and a client's apply patch are both a part of the Lease, in JSON.
    return decodeLease(body, request.verb === 'patch' ? 'application/json' : contentType);
  } catch (error) {
    throw new StatusError(400, `cannot read the Lease: ${messageOf(error)}`);
  }
}
