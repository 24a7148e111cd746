/** The proxy between the real API server and a test that plays the controller, one request at a time. */
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ApiObject, Duration } from 'cdk8s';
import { ApiResource } from 'cdk8s-plus-28';
import { WebSocket } from 'ws';
import { SIDECAR_CONTAINER, SIDECAR_DEFAULTS } from '../../src/api/config/sidecar';
import { reportOf } from '../../src/api/reports/sidecar';
import { pinAnnotation } from '../../src/api/labels';
import { claimName } from '../../src/api/shares/leases';
import { ControllerRing, LogLevel, Workload } from '../../src/index';
import { configMaps, leases, namespaces, secrets } from '../../src/kube/resource';
import { findBinaries } from '../cluster/binaries';
import type { LocalPod } from '../cluster/pod';
import { requestToken } from '../cluster/volumes';
import { eventually } from '../support/eventually';
import { applyFolder } from '../support/install';
import { numbered } from '../support/paas';
import { pods } from '../support/resources';
import { type StockController, holderOf, homesOf, synthesizeStock } from '../support/sidecar-stack';
import { ProxyClient, endpointOf } from './support/proxy-client';
import { cluster, onClusterWithSidecars } from './support/suite';

const NAME = 'played';
/** The test plays the controller of the first. */
const [SHARD, OTHER_SHARD] = [`${NAME}-0`, `${NAME}-1`];
const CLAIM = { namespace: NAME, name: claimName(SHARD) };
const LEADER_LEASE = { namespace: 'kube-system', name: NAME };
const LEASE_PATH = `/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/${NAME}`;
const SECRET_VALUE = btoa('never in a log');
const PROTOBUF = 'application/vnd.kubernetes.protobuf';
const METADATA = 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1';
const TABLE = 'application/json;as=Table;g=meta.k8s.io;v=v1';

/** Its container does nothing. In its ring, ConfigMaps own Secrets. */
const played: StockController = {
  ring: NAME,
  namespace: NAME,
  deployment: NAME,
  resources: [configMaps, secrets],
  define(chart, sharded) {
    const add = (apiVersion: string, kind: string, rest: object = {}) =>
      new ApiObject(chart, kind, { apiVersion, kind, metadata: { name: NAME }, ...rest });
    add('v1', 'Namespace');
    add('v1', 'ServiceAccount');
    add('rbac.authorization.k8s.io/v1', 'ClusterRoleBinding', {
      roleRef: { kind: 'ClusterRole', name: 'cluster-admin' },
      subjects: [{ kind: 'ServiceAccount', namespace: NAME, name: NAME }],
    });
    const containers = [{ name: 'idle', image: 'node', args: ['-e', 'setInterval(() => {}, 1000)'] }];
    const template = { metadata: { labels: { app: NAME } }, spec: { serviceAccountName: NAME, containers } };
    const deployment = add('apps/v1', 'Deployment', { spec: { selector: { matchLabels: { app: NAME } }, template } });
    new ControllerRing(chart, 'Ring', {
      sharder: sharded!.sharder,
      name: NAME,
      namespaceSelector: { matchLabels: { tenant: 'true' } },
      settleTime: Duration.seconds(1),
      resources: [{ resource: ApiResource.CONFIG_MAPS, controls: [ApiResource.SECRETS] }],
      sidecar: {
        leaderElectionLease: LEADER_LEASE,
        sharedNamespaces: ['shared'],
        clusterScopedWrites: [ApiResource.custom({ apiGroup: 'scheduling.k8s.io', resourceType: 'priorityclasses' })],
        logLevel: LogLevel.DEBUG,
      },
    }).addMember(Workload.fromApiObject(deployment), { replicas: sharded!.replicas });
  },
};

const TENANT = { tenant: 'true' };
const pinnedTo = (shard: string) => ({ labels: TENANT, annotations: { [pinAnnotation(NAME)]: shard } });

/** With ConfigMaps and Secrets `a` and `b`. */
async function createNamespace(name: string, more: object = {}, padding = ''): Promise<void> {
  await cluster.client.create(namespaces, { metadata: { name, ...more } });
  await createObjects(name, [configMaps, secrets], padding);
}

async function createObjects(name: string, resources: object[], padding = ''): Promise<void> {
  const { client } = cluster;
  for (const object of ['a', 'b']) {
    // A label that is called "namespace" comes before the real one.
    const metadata = { namespace: name, name: object, labels: { namespace: 'own', object } };
    if (resources.includes(configMaps))
      await client.create(configMaps, { metadata, data: { where: `in ${name}.`, padding } } as any);
    if (resources.includes(secrets)) await client.create(secrets, { metadata, data: { key: SECRET_VALUE } } as any);
  }
}

/** A name that falls into the played shard's buckets. */
async function nameInShare(prefix: string): Promise<string> {
  const homes = await homesOf(cluster, played, numbered(prefix, 50));
  return Object.keys(homes).find((name) => homes[name] === SHARD)!;
}

const label = (name: string) => cluster.client.patch(namespaces, { name }, { metadata: { labels: TENANT } });
const touch = (resource: any, namespace: string, name = 'a') =>
  cluster.client.patch(resource, { namespace, name }, { metadata: { annotations: { at: `${Math.random()}` } } });
const idOf = ({ metadata }: any) => `${metadata.namespace}/${metadata.name}`;
const summary = ({ events }: { events: any[] }) =>
  events.map(({ type, object }) => (type === 'BOOKMARK' ? type : `${type} ${idOf(object.rows?.[0].object ?? object)}`));
const objectsOf = (watch: { events: any[] }) => summary(watch).filter((line) => line !== 'BOOKMARK');

onClusterWithSidecars('the sidecar', () => {
  let pod: LocalPod;
  let token: string;
  const clients: ProxyClient[] = [];
  const connect = (protocol: 'HTTP/1.1' | 'HTTP/2' = 'HTTP/2') =>
    clients[clients.push(new ProxyClient(endpointOf(pod), token, protocol)) - 1];
  const report = async () => reportOf((await cluster.client.get(leases, CLAIM)).metadata.annotations)!;
  const write = (client: ProxyClient, namespace: string) =>
    client.send(`/api/v1/namespaces/${namespace}/secrets`, {
      method: 'POST',
      body: { metadata: { generateName: 'w' } },
    });
  const writeAndUndo = async (client: ProxyClient, namespace: string) => {
    const { code, json } = await write(client, namespace);
    if (code === 201) await cluster.client.delete(secrets, json.metadata);
    return code === 201 ? 'written' : /\((\w+)\)/.exec(json.message)?.[1];
  };
  const metrics = async () => (await fetch(`http://${pod.address}:${SIDECAR_DEFAULTS.healthPort}/metrics`)).text();
  afterEach(() => clients.splice(0).forEach((client) => client.close()));

  beforeAll(async () => {
    // Past 128 KiB, the API server compresses a list.
    await createNamespace('own', pinnedTo(SHARD), 'x'.repeat(100_000));
    await createNamespace('other', pinnedTo(OTHER_SHARD));
    await createNamespace('shared');
    const spec = { holderIdentity: 'unsharded', leaseDurationSeconds: 3600 };
    await cluster.client.create(leases, { metadata: LEADER_LEASE, spec } as any);
    await applyFolder(cluster, synthesizeStock(cluster, played, 2), '--server-side');
    pod = await eventually(() => holderOf(cluster, played, SHARD));
    await eventually(() => expect(pod.pid).toBeDefined());
    token = await requestToken({ client: cluster.client, pod: await cluster.client.get(pods, pod) } as any);
  });

  test('is ready while an unsharded replica leads, but only once the controller has asked to lead', async () => {
    const client = connect();
    expect((await client.send('/version')).code).toBe(200);
    await eventually(async () => expect((await report()).controller).toBe('NotElecting'));
    expect(pod.ready).toBe(false);
    await client.send(LEASE_PATH);
    await eventually(() => expect(pod.ready).toBe(true));
    await eventually(async () => expect(await report()).toMatchObject({ waitingForLeader: { holder: 'unsharded' } }));
  });

  test("lets the controller take no Lease of the control plane's", async () => {
    const body = { metadata: { name: 'kube-scheduler' }, spec: { holderIdentity: 'me' } };
    const { code, json } = await connect().send(LEASE_PATH.replace(`/${NAME}`, ''), { method: 'POST', body });
    expect([code, json.message]).toEqual([423, expect.stringContaining("is the control plane's")]);
  });

  test('lets the controller neither lead nor write until that replica has gone', async () => {
    const client = connect();
    const lease = (await client.send(LEASE_PATH)).json;
    const lead = (holderIdentity: string) =>
      client.send(LEASE_PATH, { method: 'PUT', body: { spec: { holderIdentity, leaseDurationSeconds: 60 } } });
    expect([lease.spec.holderIdentity, (await lead('me')).code]).toEqual(['unsharded', 409]);
    expect(await writeAndUndo(client, 'own')).toBe('NotLeading');

    await cluster.client.patch(leases, LEADER_LEASE, { spec: { holderIdentity: '' } });
    await eventually(async () => expect((await lead('me')).code).toBe(200));
    expect((await client.send(LEASE_PATH)).json.spec.holderIdentity).toBe('me');
    expect((await cluster.client.get(leases, LEADER_LEASE)).spec?.holderIdentity).toBe(`shards/${NAME}`);
    // The controller may go on for 60 s after the 10 in which it is still granted, and others wait two durations.
    expect((await cluster.client.get(leases, CLAIM)).spec?.leaseDurationSeconds).toBe(35);

    await eventually(async () => expect((await report()).controller).toBe('NotWatching'));
    await client.watch('/api/v1/configmaps?watch=1');
    await eventually(async () => expect((await report()).controller).toBe('AtWork'));
    expect((await lead('')).code).toBe(200);
  });

  test('has the API server leave a busy namespace out of an open watch, which loses and repeats nothing', async () => {
    const homes = await homesOf(cluster, played, numbered('busy', 50));
    const busy = Object.keys(homes).find((name) => homes[name] === OTHER_SHARD)!;
    const client = connect();
    const { resourceVersion } = (await client.send('/api/v1/configmaps')).json.metadata;
    const watch = await client.watch(`/api/v1/configmaps?watch=true&resourceVersion=${resourceVersion}`);
    await createNamespace(busy);
    const versions: string[] = [];
    const hiddenAfter = async (rounds: number) => {
      for (let round = 0; round < rounds; round++) {
        await touch(configMaps, busy);
        if (round % 5 === 4) versions.push((await touch(configMaps, 'own')).metadata.resourceVersion);
      }
      await eventually(() =>
        expect(watch.events.map(({ object }) => object.metadata.resourceVersion)).toEqual(versions),
      );
      return /resource="configmaps",result="hidden"} (\d+)/.exec(await metrics())![1];
    };
    expect(await hiddenAfter(120)).toBe(await hiddenAfter(10));
    expect(watch.isOpen).toBe(true);
  });

  describe.each(['HTTP/1.1', 'HTTP/2'] as const)('over %s', (protocol) => {
    test('filters cluster-wide lists, in every form', async () => {
      const client = connect(protocol);
      const list = async (path: string, headers = {}) => (await client.send(`/api/v1/${path}`, { headers })).json;
      const own = ['own/a', 'own/b'];
      expect((await list('configmaps', { 'accept-encoding': 'gzip' })).items.map(idOf)).toEqual(own);
      expect((await list('configmaps?pretty=true&resourceVersion=0')).items.map(idOf).sort()).toEqual(own);
      expect((await list('configmaps', { accept: METADATA.replace(';g', 'List;g') })).items.map(idOf)).toEqual(own);
      const table = await list('configmaps?includeObject=None', { accept: TABLE });
      expect(table.rows.map(({ object }: any) => idOf(object))).toEqual(own);
      expect((await list('secrets')).items.map(idOf)).toEqual([...own, 'shared/a', 'shared/b']);

      const binary = await client.send('/api/v1/configmaps', {
        headers: { accept: PROTOBUF, 'accept-encoding': 'gzip' },
      });
      expect([binary.headers['content-type'], `${binary.bytes}`.match(/in \w+\./g)]).toEqual([
        PROTOBUF,
        ['in own.', 'in own.'],
      ]);
      expect((await client.send('/api/v1/configmaps', { headers: { accept: 'application/yaml' } })).code).toBe(406);
    });

    test('filters a streaming list and keeps the bookmark that ends it, or passes on that etcd is too old for one', async () => {
      const query = 'watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true';
      const watch = await connect(protocol).watch(`/api/v1/configmaps?${query}`);
      if (/Version: 3\.4\./.test(execFileSync(findBinaries().etcd, ['--version'], { encoding: 'utf8' }))) {
        await eventually(() => expect(watch.isOpen).toBe(false));
        expect(watch.events.map((event) => (event.object ?? event).status)).toEqual(['Failure']);
        return;
      }
      await eventually(() => expect(summary(watch)).toContain('BOOKMARK'));
      expect(summary(watch).slice(0, 2).sort()).toEqual(['ADDED own/a', 'ADDED own/b']);
      expect(watch.events[2].object.metadata.annotations).toMatchObject({ 'k8s.io/initial-events-end': 'true' });
      for (const namespace of ['other', 'own']) await touch(configMaps, namespace);
      await eventually(() => expect(objectsOf(watch).slice(2)).toEqual(['MODIFIED own/a']));
    });

    test('filters a list of main objects within one namespace too', async () => {
      const list = async (path: string) => (await connect(protocol).send(`/api/v1/${path}`)).json.items.map(idOf);
      expect(await list('namespaces/own/configmaps')).toEqual(['own/a', 'own/b']);
      expect(await list('namespaces/other/configmaps')).toEqual([]);
      expect(await list('configmaps?fieldSelector=metadata.namespace%3Dother')).toEqual([]);
      expect(await list(`namespaces/${NAME}/configmaps`)).toContain(`${NAME}/${NAME}-shard-map`);
    });

    test("passes gets, other lists within a namespace, other resources and the API server's refusals", async () => {
      const client = connect(protocol);
      const get = async (path: string, headers = {}) => (await client.send(`/api/v1/${path}`, { headers })).json;
      expect(idOf(await get('namespaces/other/configmaps/a'))).toBe('other/a');
      expect((await get('namespaces/other/secrets')).items).toHaveLength(2);
      expect((await get('secrets?fieldSelector=metadata.namespace%3Dother')).items).toHaveLength(2);
      expect((await get('serviceaccounts')).items.map(idOf)).toContain('other/default');
      for (const path of ['secrets', 'secrets?watch=1', 'namespaces/own/secrets/a']) {
        expect((await get(path, { authorization: 'Bearer wrong' })).code).toBe(401);
        expect((await get(path, { authorization: [] })).message).toContain('system:anonymous');
      }
      const headers = { 'impersonate-user': 'tenant', 'impersonate-group': ['one', 'two'] };
      const review = await client.send('/apis/authentication.k8s.io/v1/selfsubjectreviews', {
        method: 'POST',
        headers,
        body: {},
      });
      expect(review.json.status.userInfo).toMatchObject({
        username: 'tenant',
        groups: ['one', 'two', 'system:authenticated'],
      });
    });

    test('fences writes, with a Status that no client repeats by itself', async () => {
      const client = connect(protocol);
      const codeOf = async (method: string, path: string, body: object = {}) =>
        (await client.send(path, { method, body })).code;
      expect(await writeAndUndo(client, 'own')).toBe('written');
      const refused = await write(client, 'shared');
      expect(refused.json).toMatchObject({
        kind: 'Status',
        code: 423,
        message: expect.stringContaining('create secrets in shared'),
      });
      expect(refused.headers['retry-after']).toBeUndefined();
      expect(await codeOf('DELETE', '/api/v1/namespaces/other/secrets')).toBe(423);
      expect(await codeOf('DELETE', '/api/v1/namespaces/own')).toBe(423);
      expect(await codeOf('DELETE', '/api/v1/namespaces/own/secrets/a', { preconditions: { uid: 'wrong' } })).toBe(409);
      const metadata = { generateName: 'x' };
      expect(await codeOf('POST', '/apis/scheduling.k8s.io/v1/priorityclasses', { metadata })).toBe(201);
      expect(
        await codeOf('POST', '/api/v1/namespaces/other/events', { metadata, involvedObject: { namespace: 'other' } }),
      ).toBe(201);
      expect(await cluster.client.list(secrets, { namespace: 'other' })).toHaveLength(2);
      await eventually(async () => expect((await report()).refused.ClusterScoped.last).toBe('delete namespaces'));
    });
  });

  test('serves kubectl', async () => {
    const { url, caFile } = connect();
    const kubeconfig = join(cluster.dir, 'through-sidecar');
    writeFileSync(kubeconfig, '');
    const flags = [
      `--kubeconfig=${kubeconfig}`,
      `--server=${url}`,
      `--certificate-authority=${caFile}`,
      `--token=${token}`,
    ];
    const { stdout } = await cluster.kubectl([...flags, 'get', 'configmaps', '-A', '--chunk-size=1', '--no-headers']);
    expect(stdout.match(/^\w+ +\w+/gm)?.map((line) => line.replace(/ +/, '/'))).toEqual(['own/a', 'own/b']);
  });

  test('passes an upgraded connection, unless it would get around the filter', async () => {
    const client = connect('HTTP/1.1');
    const socket = await client.upgrade('/api/v1/namespaces/other/secrets?watch=1&resourceVersion=0');
    let received = '';
    if (typeof socket !== 'number') socket.on('data', (frame) => (received += frame));
    await eventually(() => expect(received).toContain('"namespace":"other"'));
    if (typeof socket !== 'number') socket.destroy();
    expect(await client.upgrade('/api/v1/secrets')).toBe(400);
    expect(await client.upgrade('/api/v1/namespaces/own/pods/none/exec?command=ls&stdout=1')).toBe(404);
  });

  test.each(['application/json', PROTOBUF])(
    "filters a watch by WebSocket in %s, whose messages are the API server's own",
    async (accept) => {
      const { url, caFile } = connect();
      const { resourceVersion } = (await touch(configMaps, 'own')).metadata;
      const open = (server: string, authorization = `Bearer ${token}`) => {
        const path = `/api/v1/configmaps?watch=true&resourceVersion=${resourceVersion}`;
        return new WebSocket(server + path, {
          ca: readFileSync(caFile),
          origin: server,
          headers: { accept, authorization },
        });
      };
      const sockets = [open(url), open(cluster.controlPlane.url)];
      const [filtered, direct] = sockets.map((socket) => {
        const messages: [string, boolean][] = [];
        socket.on('message', (data: Buffer, isBinary) => messages.push([data.toString('latin1').trim(), isBinary]));
        return messages;
      });
      for (const namespace of ['other', 'own'])
        await cluster.client.patch(configMaps, { namespace, name: 'b' }, { data: { text: `café ${accept}` } });
      await eventually(() => expect([filtered, direct.length]).toEqual([direct.slice(1), 2]));
      for (const socket of sockets) socket.terminate();
      await expect(once(open(url, 'Bearer wrong'), 'open')).rejects.toThrow('401');
    },
  );

  /** Lists and watches the test's own objects, as an informer does. */
  async function inform(client: ProxyClient, resource: string, accept = 'application/json') {
    const path = `/api/v1/${resource}?labelSelector=object`;
    const list = await client.send(path, { headers: { accept: accept.replace('Metadata;', 'MetadataList;') } });
    const { resourceVersion } = list.json.metadata;
    const watch = await client.watch(`${path}&watch=1&resourceVersion=${resourceVersion}`, { headers: { accept } });
    return Object.assign(watch, { listed: list.json.items?.map(idOf) });
  }

  test("has the API server leave out another shard's namespace", async () => {
    const hidden = async () => (await metrics()).match(/^.*objects_total.*"configmaps".*"hidden".*$/m)![0];
    const watch = await inform(connect(), 'configmaps');
    const before = await hidden();
    for (const namespace of ['other', 'own']) await touch(configMaps, namespace);
    await eventually(() => expect(summary(watch)).toEqual(['MODIFIED own/a']));
    expect(await hidden()).toBe(before);
  });

  test('shows a namespace that is created with its labels on the open watches, to its last deletion', async () => {
    const client = connect();
    const name = await nameInShare('new');
    const watches = [await inform(client, 'configmaps', TABLE), await inform(client, 'secrets', METADATA)];
    const all = (type: string) => [`${type} ${name}/a`, `${type} ${name}/b`];
    await createNamespace(name, { labels: TENANT });
    for (const watch of watches) await eventually(() => expect(summary(watch)).toEqual(all('ADDED')));
    expect(await writeAndUndo(client, name)).toBe('written');

    await cluster.client.delete(namespaces, { name });
    for (const watch of watches) await eventually(() => expect(summary(watch).slice(2).sort()).toEqual(all('DELETED')));
    expect(watches.map(({ isOpen }) => isOpen)).toEqual([true, true]);
  });

  test('a watch from version 0 starts with the current state', async () => {
    const watch = await connect().watch('/api/v1/watch/configmaps?resourceVersion=0&fieldSelector=metadata.name%3Db');
    await eventually(() => expect(summary(watch)).toEqual(['ADDED own/b']));
    await touch(configMaps, 'own', 'b');
    await eventually(() => expect(summary(watch)).toEqual(['ADDED own/b', 'MODIFIED own/b']));
  });

  test('a namespace that is labelled later, between two pages, costs one relist and no restart', async () => {
    const client = connect('HTTP/1.1');
    const name = await nameInShare('late');
    await cluster.client.create(namespaces, { metadata: { name } });
    await createObjects(name, [secrets]);
    const owners = await inform(client, 'configmaps');
    const path = '/api/v1/secrets?labelSelector=object';
    let page = (await client.send(`${path}&limit=1`)).json;
    expect([page.items, await writeAndUndo(client, name)]).toEqual([[], 'NamespaceNotOwned']);
    await label(name);
    await createObjects(name, [configMaps]);
    await eventually(() => expect(summary(owners)).toEqual([`ADDED ${name}/a`, `ADDED ${name}/b`]));
    while (page.metadata.continue)
      page = (await client.send(`${path}&limit=1&continue=${page.metadata.continue}`)).json;

    const resumed = await client.watch(`${path}&watch=1&resourceVersion=${page.metadata.resourceVersion}`);
    await eventually(() => expect(resumed.events).toMatchObject([{ type: 'ERROR', object: { code: 410 } }]));
    const children = await inform(client, 'secrets');
    expect(children.listed).toEqual([name, 'own', 'shared'].flatMap((one) => [`${one}/a`, `${one}/b`]));
    await touch(secrets, name);
    await eventually(() => expect(summary(children)).toEqual([`MODIFIED ${name}/a`]));
    expect([owners.isOpen, await writeAndUndo(client, name), pod.terminating]).toEqual([true, 'written', false]);
  });

  test('has metrics, and logs no token and no body', async () => {
    const text = await metrics();
    expect(text).toMatch(/^controller_sharding_sidecar_refused_writes_total.*reason="NamespaceNotOwned"} [1-9]/m);
    expect(text).toMatch(/^controller_sharding_sidecar_objects_total.*result="hidden"} [1-9]/m);
    expect(text).toMatch(/^controller_sharding_sidecar_leading.* 1$/m);
    const { log } = pod.containerNamed(SIDECAR_CONTAINER);
    expect(log).toContain('"msg":"refused a write"');
    expect(log.split('\n').filter((line) => !/^({.*})?$/.test(line))).toEqual([]);
    for (const secret of [token, SECRET_VALUE, 'PRIVATE KEY']) expect(log).not.toContain(secret);
  });

  test('after a crash of its own it has the same certificate, view and shard', async () => {
    const client = connect('HTTP/1.1');
    const listed = async () => (await client.send('/api/v1/configmaps')).json.items.map(idOf);
    const before = await listed();
    const sidecar = pod.containerNamed(SIDECAR_CONTAINER);
    sidecar.signal('SIGKILL');
    await eventually(() => expect(sidecar.exitCodes).toHaveLength(1));
    expect(await eventually(listed)).toEqual(before);
    expect([await writeAndUndo(client, 'own'), pod.terminating]).toEqual(['written', false]);
  });

  test('serves nothing more once its Lease was taken, and has its pod replaced', async () => {
    const client = connect();
    const watch = await client.watch('/api/v1/secrets?watch=1');
    await cluster.client.patch(leases, CLAIM, { spec: { holderIdentity: 'somebody' } });
    await eventually(() => expect(watch.isOpen).toBe(false));
    await eventually(() => expect(pod.terminating).toBe(true), 90_000);
    expect(pod.containerNamed(SIDECAR_CONTAINER).log).toContain('has taken its shard');
  });
});
