/** The HTTP side of the controller's requests for Leases. It answers in JSON, which client-go reads whatever it asked for. */
import { isControlPlaneLease } from '../../api/control-plane';
import { resourceId } from '../../api/ring/schema';
import { messageOf } from '../../kube/errors';
import { type ObjectRef, keyOf, leases } from '../../kube/resource';
import { EXPLANATIONS } from '../fence';
import type { LeaseAnswer } from '../leases/elections';
import type { LeaseWrite } from '../leases/local';
import { type ResourceRequest, timeoutMsOf } from '../request';
import { type DecodedLease, decodeLease } from '../wire/lease';
import type { Exchange } from './exchange';
import type { Headers } from './headers';
import { StatusError, refused } from './status';

export const isForOneLease = (request: ResourceRequest): boolean =>
  resourceId(request) === resourceId(leases) &&
  !['list', 'watch', 'deletecollection'].includes(request.verb) &&
  !request.subresource;

/** Whom a write of a Lease names. Empty if it releases the Lease, and undefined if it does not say. */
export function holderIn(request: ResourceRequest, headers: Headers, body: Buffer): string | undefined {
  if (body.length === 0 || !isForOneLease(request)) return undefined;
  try {
    const { holderIdentity } = decodeLease(body, headers['content-type']?.[0]).spec;
    return holderIdentity ?? (request.verb === 'patch' ? undefined : '');
  } catch {
    return undefined;
  }
}

/** The name of the Lease that a write is for, which a create has only in its body. */
export const leaseNameIn = ({ name }: ResourceRequest, headers: Headers, body: Buffer): string =>
  name ?? decodeLease(body, headers['content-type']?.[0]).name ?? '';

export const leaseIsTaken = ({ verb }: ResourceRequest): StatusError =>
  new StatusError(409, 'another replica has the Lease', verb === 'create' ? 'AlreadyExists' : undefined);

/** Resolves with false if the request is for the API server. */
export async function serveElection(exchange: Exchange, body: Buffer): Promise<boolean> {
  const isCreate = exchange.request.verb === 'create';
  const answer = await answerOf(exchange, body);
  if (answer === 'Pass') return false;
  if (answer === 'Conflict') throw leaseIsTaken(exchange.request);
  if (typeof answer === 'string') throw refused(`this replica may not lead now: ${EXPLANATIONS[answer]}`);
  exchange.reply.json(isCreate ? 201 : 200, answer);
  return true;
}

async function answerOf({ request, headers, reply, sidecar }: Exchange, body: Buffer): Promise<LeaseAnswer> {
  const { elections } = sidecar;
  const write = (ref: ObjectRef, change: LeaseWrite) => {
    if (isControlPlaneLease(ref)) throw refused(`Lease ${keyOf(ref)} is the control plane's: elect with another`);
    return elections.write(ref, change);
  };
  const { verb, namespace, name = '' } = request;
  if (verb === 'get') return elections.read({ namespace, name }, timeoutMsOf(request.query), reply.closed);
  if (verb === 'delete') return write({ namespace, name }, { verb: 'update', spec: {} });
  let lease: DecodedLease;
  try {
    lease = decodeLease(body, headers['content-type']?.[0]);
  } catch (error) {
    if (!elections.answersFor({ namespace, name }) && sidecar.holdsShard) return 'Pass';
    throw new StatusError(400, `cannot read the Lease: ${messageOf(error)}`);
  }
  const ref = { namespace, name: name || (lease.name ?? '') };
  // Nobody else could find a Lease with a generated name.
  return ref.name ? write(ref, { ...lease, verb: verb === 'create' || verb === 'patch' ? verb : 'update' }) : 'Pass';
}
