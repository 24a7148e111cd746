/** Reads a ring from what `kubectl get -o yaml` or `-o json` printed. */
import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import * as z from 'zod';
import { INPUT_LIMITS, LimitError, refuseLargeRing, tooLarge } from '../api/input/limits';
import { EncodingError } from '../api/input/text';
import { NAMESPACE_NAME_LABEL } from '../api/labels';
import { ringName } from '../api/names';
import { RING_RESOURCE, resourceId } from '../api/ring/schema';
import { keyOfObject } from '../api/roots';
import { shardMapName } from '../api/shares/map';
import { quote, validate } from '../api/validation';
import { messageOf } from '../kube/errors';
import { keyOf } from '../kube/resource';
import { loadHash } from '../placement/hash-ring';
import type { Described } from './census';
import { type Dumped, Inventory, type Kind, LEASES, NAMESPACES, isOfResource } from './input/inventory';
import { readObjects } from './input/objects';
import { type Present, presentByLabels, presentByMap } from './present';
import { type RingWithStatus, parseRing } from './ring';
import { storedMap } from './sidecar/read';
import { RingShares } from './sidecar/shares';
import { Survey } from './survey';
import { note } from './terminal';

const leaseSpec = z.object({ holderIdentity: z.string().optional() }).optional().catch(undefined);

async function readInto(inventory: Inventory, file: string): Promise<void> {
  const source = file === '-' ? 'standard input' : file;
  try {
    if (file !== '-' && (await stat(file)).size > INPUT_LIMITS.dumpBytes) throw tooLarge(INPUT_LIMITS.dumpBytes);
    let count = 0;
    for await (const objects of readObjects(file === '-' ? process.stdin : createReadStream(file))) {
      for (const object of objects) inventory.add(object, ++count);
    }
    if (count === 0) throw new Error('it holds no objects');
  } catch (error) {
    const advice =
      error instanceof LimitError || error instanceof EncodingError
        ? ''
        : ': give the output of kubectl get -o yaml or -o json';
    throw new Error(`cannot read ${source}: ${messageOf(error)}${advice}`, { cause: error });
  }
}

export async function readDump(files: readonly string[], name: string, sharderNamespace: string): Promise<Present> {
  validate(ringName, name, 'ring');
  const inventory = new Inventory();
  for (const file of files) await readInto(inventory, file);

  const rings = inventory.objectsOf(RING_RESOURCE);
  const stored = rings.find(({ metadata }) => metadata.name === name);
  if (!stored && rings.length > 0) {
    throw new Error(
      `the input has no ring ${name}: use one of ${rings.map(({ metadata }) => metadata.name).join(', ')}`,
    );
  }
  if (!stored) note(`The input has no ControllerRing, so every namespaced object in it counts as a main object.`);
  refuseLargeRing(stored);
  const ring = parseRing(
    stored ?? { metadata: { name }, spec: { resources: [LEASES], sharding: {} } },
    sharderNamespace,
  );
  const main = stored
    ? ring.spec.resources.flatMap((resource) => {
        const kinds = inventory.kindsOf(resource);
        if (kinds.length === 0) note(`warning: the input has no ${resourceId(resource)}, so none are counted`);
        return kinds;
      })
    : inventory.kinds.filter((kind) => !isOfResource(kind, LEASES) && [...kind.homes.values()].some(Boolean));
  const used = new Set(main);
  const ignored = new Set(inventory.kinds.flatMap((kind) => (used.has(kind) || kind.objects ? [] : quote(kind.kind))));
  if (ignored.size > 0) note(`These kinds are not main resources, and weigh nothing: ${[...ignored].join(', ')}.`);

  const leases = inventory.objectsOf(LEASES).map(({ metadata, spec }) => ({ metadata, spec: leaseSpec.parse(spec) }));
  const shares = ring.kind.hasMap && new RingShares(ring, mapIn(inventory, ring), leases, await loadHash());
  if (shares && ring.kind.placesRoots) return presentByMap(shares, rootsIn(inventory, ring));

  const homes = main.flatMap((kind) => [...kind.homes.values()]).filter((namespace) => namespace !== undefined);
  const listed = inventory.objectsOf(NAMESPACES);
  const namespaces = namespacesOf(listed, homes);
  if (ring.spec.namespaceSelector && namespaces.length > listed.length) {
    note("warning: the input lacks Namespaces, so the ring's selector sees no labels on them; add them to kubectl get");
  }
  const present = shares ? presentByMap(shares, namespaces) : presentByLabels(new Survey(ring, leases, namespaces));
  const { census } = present;
  for (const namespace of homes) census.weigh(namespace);
  census.weighLoad();
  if (census.namespaces.size > 0) return present;
  throw new Error('the input has no namespace that the ring covers: use kubectl get namespaces,RESOURCE -A -o json');
}

/** Each under its key. Sorted, so that the order of the input is no matter. */
function rootsIn(inventory: Inventory, { spec }: RingWithStatus): Described[] {
  const reconcilers = spec.resources.filter(({ shared }) => !shared);
  const keys = reconcilers.flatMap((resource) => {
    const owners = reconcilers.filter((one) => one.controlledResources?.map(resourceId).includes(resourceId(resource)));
    const isOwned = (controller: Kind | undefined) => owners.some((one) => controller && isOfResource(controller, one));
    return inventory
      .kindsOf(resource)
      .flatMap((kind) =>
        [...kind.homes].flatMap(([key, namespace]) =>
          isOwned(kind.controllers.get(key)) ? [] : keyOfObject(kind, namespace ?? '', key.slice(key.indexOf('/') + 1)),
        ),
      );
  });
  if (keys.length === 0) throw new Error("the input has none of the ring's roots: use kubectl get RESOURCE -A -o json");
  return keys.sort().map((name) => ({ name }));
}

function mapIn({ shardMaps }: Inventory, { name, members }: RingWithStatus) {
  const key = keyOf({ namespace: members?.namespace, name: shardMapName(name) });
  const data = shardMaps.get(key);
  if (!data) note(`The input has no ConfigMap ${key}, so the plan starts from a fresh placement.`);
  return data && storedMap(name, data);
}

/** Those that the input has, and those that its objects are in. Sorted, so that the order of the input is no matter. */
function namespacesOf(listed: readonly Dumped[], homes: readonly string[]): Described[] {
  const byName = new Map<string, Described>();
  for (const name of new Set(homes)) byName.set(name, { name });
  for (const { metadata } of listed) byName.set(metadata.name, metadata);
  return [...byName.values()]
    .map((namespace) => ({ ...namespace, labels: { ...namespace.labels, [NAMESPACE_NAME_LABEL]: namespace.name } }))
    .sort((a, b) => (a.name < b.name ? -1 : 1));
}
