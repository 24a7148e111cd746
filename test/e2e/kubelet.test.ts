import { existsSync } from 'node:fs';
import { SIDECAR_PATHS } from '../../src/api/config/sidecar';
import { pathOf } from '../../src/kube/resource';
import type { LocalPod } from '../cluster/pod';
import { eventually } from '../support/eventually';
import { createNamespaces } from '../support/paas';
import { deployments, pods, replicaSets } from '../support/resources';
import { cluster, onClusterWithSidecars } from './support/suite';

const SHARED = '/var/run/kubelet-test';

/** Listens late, is ready while there is no file `unready`, and counts its starts in the shared folder. */
const SIDECAR = `
const fs = require('fs');
fs.appendFileSync('${SHARED}/starts', 'x');
console.log('start ' + fs.readFileSync('${SHARED}/starts').length);
process.on('SIGUSR2', () => fs.writeFileSync('${SHARED}/unready', ''));
process.on('SIGTERM', () => (console.log('main had exited: ' + fs.existsSync('${SHARED}/exited')), process.exit()));
const server = require('http').createServer((request, response) =>
  response.writeHead(request.url === '/readyz' && fs.existsSync('${SHARED}/unready') ? 503 : 200).end());
setTimeout(() => server.listen(18081, '127.0.0.1'), 500);`;

/** Calls the sidecar, and creates a ConfigMap as an in-cluster client would. */
const MAIN = `
const fs = require('fs');
const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port, KUBECONFIG } = process.env;
const read = (name) => fs.readFileSync('${SIDECAR_PATHS.serviceAccount}/' + name, 'utf8');
console.log('host name: ' + require('os').hostname());
process.on('SIGTERM', () => setTimeout(() => (fs.writeFileSync('${SHARED}/exited', ''), process.exit()), 300));
require('http').get('http://127.0.0.1:18081/', ({ statusCode }) => console.log('sidecar: ' + statusCode));
const path = '/api/v1/namespaces/' + read('namespace') + '/configmaps';
const headers = { authorization: 'Bearer ' + read('token'), 'content-type': 'application/json' };
require('https')
  .request({ host, port, path, headers, method: 'POST', ca: read('ca.crt') }, ({ statusCode }) =>
    console.log('API server: ' + statusCode + ', KUBECONFIG: ' + KUBECONFIG))
  .end('{"metadata":{"name":"mine"}}');
setInterval(() => undefined, 1000);`;

const volumeMounts = [{ name: 'shared', mountPath: SHARED }];
const probe = (path: string) => ({ httpGet: { path, port: 18081 }, periodSeconds: 1 });
const SPEC = {
  volumes: [{ name: 'shared', emptyDir: {} }],
  initContainers: [
    { name: 'once', image: 'node', args: ['-p', '"done"'] },
    {
      name: 'sidecar',
      image: 'node',
      args: ['-e', SIDECAR],
      restartPolicy: 'Always',
      volumeMounts,
      startupProbe: { ...probe('/healthz'), failureThreshold: 60 },
      readinessProbe: { ...probe('/readyz'), failureThreshold: 1 },
    },
  ],
  containers: [{ name: 'main', image: 'node', args: ['-e', MAIN], volumeMounts }],
};

const deploymentOf = (namespace: string, replicas: number, spec: object) => ({
  metadata: { namespace, name: 'web' },
  spec: {
    replicas,
    selector: { matchLabels: { app: 'web' } },
    template: { metadata: { labels: { app: 'web' } }, spec },
  },
});

const evict = ({ namespace, name }: LocalPod) =>
  cluster.client.request({
    method: 'POST',
    path: pathOf(pods, { namespace, name }, 'eviction'),
    body: { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { namespace, name } },
  });

onClusterWithSidecars(
  "the local cluster's kubelet",
  () => {
    let pod: LocalPod;
    const status = async (jsonPath: string) =>
      (await cluster.kubectl(['get', 'pod', '-n', 'default', pod.name, `-o=jsonpath={.status.${jsonPath}}`])).stdout;

    test("starts a container behind its sidecar's startup probe, with a loopback address for each pod", async () => {
      await cluster.client.create(deployments, deploymentOf('default', 2, SPEC));
      await eventually(() => expect(cluster.pods('default').map(({ ready }) => ready)).toEqual([true, true]));
      for (pod of cluster.pods('default')) {
        await eventually(() => expect(pod.log).toContain('sidecar: 200'));
        expect(pod.log).toContain(`host name: ${pod.name}\n`);
        expect(pod.containers.map(({ exitCodes }) => exitCodes)).toEqual([[0], [], []]);
      }
    });

    test('gives it the in-cluster paths, which the machine does not see, and a token that names the pod', async () => {
      await eventually(() => expect(pod.log).toContain('API server: 403, KUBECONFIG: undefined'));
      expect(existsSync(SHARED)).toBe(false);
      const write = { pod: pod.name, verb: 'create', resource: 'configmaps', namespace: 'default', code: 403 };
      await eventually(() =>
        expect(cluster.controlPlane.audit.writes()).toContainEqual(expect.objectContaining(write)),
      );
    });

    test('restarts a sidecar alone, and keeps its emptyDir', async () => {
      const { pid } = pod;
      pod.containerNamed('sidecar').signal('SIGKILL');
      await eventually(() => expect(pod.containerNamed('sidecar').log).toBe('start 1\nstart 2\n'));
      await eventually(async () => expect(await status('initContainerStatuses[*].restartCount')).toBe('0 1'));
      await eventually(() => expect(pod.ready).toBe(true));
      expect(pod.pid).toBe(pid);
    });

    test("counts the sidecar's readiness, and so does a disruption budget", async () => {
      await cluster.kubectl(['create', 'pdb', 'web', '-n', 'default', '--selector=app=web', '--min-available=1']);
      pod.containerNamed('sidecar').signal('SIGUSR2');
      await eventually(async () => expect(await status('conditions[?(@.type=="Ready")].status')).toBe('False'));
      await cluster.kubectl(['wait', '-n', 'default', 'pdb/web', '--for=jsonpath={.status.currentHealthy}=1']);
      const other = cluster.pods('default').find((candidate) => candidate !== pod)!;
      await expect(evict(other)).rejects.toThrow(/disruption budget/);
    });

    test('stops the sidecar of an evicted pod after its main container', async () => {
      await evict(pod);
      await pod.ended;
      expect(pod.containerNamed('sidecar').log).toContain('main had exited: true');
    });

    test('leaves alone an unmanaged namespace, and pods of another scheduler', async () => {
      const spec = { schedulerName: 'none', containers: SPEC.containers.map(({ name, image }) => ({ name, image })) };
      await createNamespaces(cluster, ['unmanaged', 'managed']);
      for (const namespace of ['unmanaged', 'managed']) {
        await cluster.client.create(deployments, deploymentOf(namespace, 3, spec));
      }
      await eventually(async () => expect(await cluster.client.list(pods, { namespace: 'managed' })).toHaveLength(3));
      expect(await cluster.client.list(replicaSets, { namespace: 'unmanaged' })).toEqual([]);
      expect(cluster.pods('managed')).toEqual([]);
    });
  },
  { unmanagedNamespaces: ['unmanaged'] },
);
