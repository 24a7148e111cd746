import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { Connections } from '../../src/kube/connections';
import { loadKubeconfig } from '../../src/kube/kubeconfig';
import { codecFor } from '../../src/sidecar/wire';
import type { Codec } from '../../src/sidecar/wire/codec';
import { decodeLease } from '../../src/sidecar/wire/lease';
import { protobufCodec } from '../../src/sidecar/wire/protobuf/codec';
import { checkFilter, checkWatch, readAll } from '../sidecar/wire/properties';
import { decode, json, JSON_TYPE, protobuf, PROTOBUF_TYPE } from '../sidecar/wire/reference';
import { OURS, THEIRS } from '../sidecar/wire/samples';
import { eventually } from '../support/eventually';
import { cluster, onCluster } from './support/suite';

/** A custom resource that looks like a Table, and whose list's kind does not tell its own. */
const CRD = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: 'tables.example.com' },
  spec: {
    group: 'example.com',
    scope: 'Namespaced',
    names: { plural: 'tables', kind: 'Table', listKind: 'Furniture' },
    versions: [
      {
        name: 'v1',
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
      },
    ],
  },
};

function objectsIn(namespace: string, other: string, name: string): object[] {
  const metadata = { namespace, name, labels: { namespace: other } };
  const decoy = { metadata: { namespace: other } };
  const containers = [{ name: 'app', image: 'app', args: [`"namespace":"${other}" <\n> größe\\`] }];
  return [
    { apiVersion: 'v1', kind: 'PodTemplate', metadata, template: { ...decoy, spec: { containers } } },
    { apiVersion: 'example.com/v1', kind: 'Table', metadata, data: decoy, Metadata: decoy, rows: [{ object: decoy }] },
  ];
}

const [BUILT_IN, CUSTOM] = ['/api/v1/podtemplates', '/apis/example.com/v1/tables'];

const SHAPES = [
  ...[BUILT_IN, CUSTOM].flatMap((path) => [
    { path, type: JSON_TYPE },
    { path, type: JSON_TYPE, query: 'pretty=true' },
    { path, type: JSON_TYPE, agent: 'curl/8' },
    { path, type: JSON_TYPE, as: 'Table' },
    { path, type: JSON_TYPE, as: 'Table', query: 'includeObject=Object&pretty=true' },
    ...[JSON_TYPE, PROTOBUF_TYPE].flatMap((type) =>
      ['v1', 'v1beta1'].map((version) => ({ path, type, as: 'PartialObjectMetadata', version })),
    ),
  ]),
  { path: BUILT_IN, type: PROTOBUF_TYPE },
];

interface Shape {
  path: string;
  type: string;
  as?: string;
  version?: string;
  query?: string;
  agent?: string;
}

onCluster("the sidecar's codecs, on the API server's own bytes", () => {
  let connections: Connections;

  async function open(shape: Shape, query: string): Promise<IncomingMessage> {
    const as = shape.as === 'PartialObjectMetadata' && !query.includes('watch=') ? `${shape.as}List` : shape.as;
    const request = (await connections.route())('GET', `${shape.path}?${query}&${shape.query ?? ''}`);
    request.setHeader('Accept', shape.type + (as ? `;as=${as};g=meta.k8s.io;v=${shape.version ?? 'v1'}` : ''));
    request.setHeader('User-Agent', shape.agent ?? 'test');
    const [response] = (await once(request.end(), 'response')) as [IncomingMessage];
    return response;
  }

  async function read(response: IncomingMessage): Promise<{ codec: Codec; contentType?: string; chunks: Buffer[] }> {
    const chunks: Buffer[] = await response.toArray();
    expect(response.statusCode).toBe(200);
    const contentType = response.headers['content-type'];
    return { codec: codecFor(contentType)!, contentType, chunks };
  }

  const get = async (shape: Shape, query: string) => read(await open(shape, query));
  const create = (...items: object[]) =>
    cluster.kubectl(['create', '-f', '-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
  const referenceOf = ({ type }: Shape) => (type === JSON_TYPE ? json : protobuf);

  /** Started together, since each takes seconds: the server sends its bookmark 2 s before a watch times out. */
  const watches = new Map<Shape, Awaited<ReturnType<typeof get>>>();

  beforeAll(async () => {
    connections = new Connections(loadKubeconfig({ kubeconfig: cluster.kubeconfig }), 'test');
    await create(CRD, ...[OURS, THEIRS].map((name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } })));
    await cluster.kubectl(['wait', '--for=condition=Established', `crd/${CRD.metadata.name}`]);
    const { chunks } = await eventually(() => get({ path: CUSTOM, type: JSON_TYPE }, ''));
    const versionBefore = json.list(Buffer.concat(chunks)).meta.resourceVersion;
    await create(...objectsIn(OURS, THEIRS, 'a'), ...objectsIn(OURS, THEIRS, 'b'), ...objectsIn(THEIRS, OURS, 'c'));
    const selector = 'fieldSelector=metadata.name!%3Dunselected';
    const query = `watch=true&allowWatchBookmarks=true&timeoutSeconds=5&${selector}&resourceVersion=${versionBefore}`;
    await eventually(async () => {
      const responses = await Promise.all(SHAPES.map((shape) => open(shape, query)));
      // A watch gets a bookmark only if its resource changes while it is open.
      await create(...objectsIn(OURS, THEIRS, 'unselected'));
      await cluster.kubectl(['delete', 'podtemplates,tables.example.com', 'unselected', `--namespace=${OURS}`]);
      for (const [index, shape] of SHAPES.entries()) watches.set(shape, await read(responses[index]));
      for (const { chunks } of watches.values()) expect(Buffer.concat(chunks).includes('BOOKMARK')).toBe(true);
    }, 30_000);
  });
  afterAll(() => connections?.close());

  describe.each<Shape>(SHAPES)('%j', (shape) => {
    const reference = referenceOf(shape);

    test('filters whole, paged and empty lists', async () => {
      for (const [query, count] of Object.entries({ '': 3, 'limit=2': 2, 'labelSelector=none': 0 })) {
        const { codec, chunks } = await get(shape, query);
        const list = reference.list(Buffer.concat(chunks));
        expect([list.items.length, list.counted]).toEqual([count, count === 2]);
        expect(checkFilter(codec, reference, chunks)).toBe(true);
        if (reference === protobuf) expect(checkFilter(protobufCodec(0), reference, chunks)).toBe(true);
      }
    });

    test('reads the events and the bookmark of a watch', () => {
      const { codec, contentType, chunks } = watches.get(shape)!;
      expect(contentType).toBe(codec.watchContentType);
      expect(checkWatch(codec, reference, chunks)).toBe(true);
      const events = readAll(codec.readWatch(), chunks).outputs;
      const added = events.filter(({ type }) => type === 'ADDED');
      expect(added.map(({ namespace }) => namespace)).toEqual([OURS, OURS, THEIRS]);
      expect(events.map(({ type }) => type)).toContain('BOOKMARK');
    });
  });

  test.each([JSON_TYPE, PROTOBUF_TYPE])("makes the server's own error event in %s", async (type) => {
    // The cache of a custom resource starts at a later version than 1.
    const shape = { path: CUSTOM, type, as: 'PartialObjectMetadata' };
    const { codec, chunks } = await get(shape, 'watch=true&timeoutSeconds=5&resourceVersion=1');
    const [event] = readAll(codec.readWatch(), chunks).outputs;
    const statusOf = (bytes: Buffer) => {
      const { type, objectType, content } = referenceOf(shape).event(bytes);
      return { type, objectType, status: shape.type === JSON_TYPE ? content : decode('Status', content) };
    };
    const theirs = statusOf(event.bytes);
    expect(theirs).toMatchObject({ type: 'ERROR', status: { code: 410, reason: 'Expired' } });
    expect(statusOf(codec.error(theirs.status))).toEqual(theirs);
  });

  test.each([JSON_TYPE, PROTOBUF_TYPE])('reads a Lease in %s', async (type) => {
    const metadata = { namespace: OURS, name: type.replace(/\W/g, '-') };
    const spec = {
      holderIdentity: 'someone',
      leaseDurationSeconds: 15,
      acquireTime: '2026-01-02T03:04:05.000006Z',
      renewTime: '2026-01-02T03:04:07.123456Z',
      leaseTransitions: 0,
    };
    await create({ apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata, spec });
    const path = `/apis/coordination.k8s.io/v1/namespaces/${OURS}/leases/${metadata.name}`;
    const { chunks, contentType } = await get({ path, type }, '');
    const resourceVersion = expect.stringMatching(/^\d+$/);
    expect(decodeLease(Buffer.concat(chunks), contentType)).toEqual({ name: metadata.name, resourceVersion, spec });
  });
});
