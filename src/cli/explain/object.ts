/** Answers "why is this not being reconciled?" for one object. */
import { resourceId } from '../../api/ring/schema';
import { quote } from '../../api/validation';
import { type ServedResource, discoverAll } from '../../kube/discovery';
import { unlessNotFound } from '../../kube/errors';
import { keyOf } from '../../kube/resource';
import type { Cluster } from '../cluster';
import { leadershipIn } from '../leader';
import type { RingWithStatus } from '../ring';
import { readShares } from '../sidecar/read';
import { Roots } from '../sidecar/roots';
import { paint, printable } from '../terminal';
import { answerFor } from './obstacles';

interface Wanted {
  /** As kubectl takes it: a kind, a plural or a short name, with or without its group. */
  readonly type: string;
  readonly name: string;
  readonly namespace: string;
}

function isCalled(type: string, { kind, resource, group, shortNames = [] }: ServedResource): boolean {
  return [kind.toLowerCase(), resource, ...shortNames].some((name) =>
    [name, `${name}.${group}`].includes(type.toLowerCase()),
  );
}

export async function explainObject(cluster: Cluster, rings: readonly RingWithStatus[], wanted: Wanted) {
  const { client } = cluster;
  const listed = await Promise.all(rings.map(async (ring) => ({ ring, resources: await cluster.resourcesOf(ring) })));
  const isWanted = (resource: ServedResource) => isCalled(wanted.type, resource);
  const served =
    listed.flatMap(({ resources }) => resources).find(isWanted) ??
    (await discoverAll(client, () => undefined)).find(isWanted);
  if (!served) throw new Error(`the cluster serves no ${quote(wanted.type)}: see kubectl api-resources`);

  const id = resourceId(served);
  const ref = { namespace: served.namespaced ? wanted.namespace : undefined, name: wanted.name };
  const object = ref.name ? (await unlessNotFound(client.get(served, ref)))?.metadata : undefined;
  if (!object)
    throw new Error(`there is no ${id} ${quote(keyOf(ref))}: check its name, and give its namespace with -n`);
  const namespace = ref.namespace === undefined ? undefined : await cluster.namespace(ref.namespace);

  const answers = listed.map(async ({ ring, resources }) => {
    const resource = resources.find((one) => resourceId(one) === id);
    if (!resource) return [];
    const [shards, leadership] = await Promise.all([
      ring.kind.hasMap ? readShares(cluster, ring, ref.namespace) : cluster.shardsOf(ring),
      leadershipIn(cluster, ring.sharderNamespace),
    ]);
    const roots = ring.kind.placesRoots ? new Roots(client, ring, resources) : undefined;
    const ancestry = await roots?.of(roots.add(resource, object));
    const answer = answerFor({ ring, resource, object, namespace, shards, leadership, ancestry });
    // Only a leader would have noticed that its shard has died.
    const served = answer.obstacles.length > 0 ? false : leadership?.isLeading === false ? undefined : true;
    return { name: ring.name, served, ...answer };
  });
  return { resource: id, ...ref, rings: (await Promise.all(answers)).flat() };
}

export function describeObject({ resource, rings, ...ref }: Awaited<ReturnType<typeof explainObject>>): string[][] {
  const subject = printable(`${resource} ${keyOf(ref)}`);
  if (rings.length === 0) return [[`${subject} is in no ring: none of them lists ${resource}.`]];
  return rings.map(({ name, served, shard, pod = shard, podNamespace, obstacles, notes }) => {
    const verdict =
      served === false
        ? paint('red', 'is not being reconciled')
        : printable(`${served ? 'is' : 'was last'} on ${shard ?? 'no shard'}`);
    const next = `The ring keeps nothing from it. If it is not reconciled, see kubectl -n ${podNamespace} logs ${pod}.`;
    const sentences = [...obstacles, ...notes, ...(served && shard && podNamespace ? [next] : [])];
    return [`${paint('bold', name)}: ${subject} ${verdict}`, ...sentences.map(printable)];
  });
}
