import { join } from 'node:path';
import { lowPortObstacle } from '../cluster/mounts';
import { conditionBecomes } from '../support/paas';
import { BUILT, NAME, crdOf, frameworkSteps } from './support/framework-steps';
import { cluster } from './support/suite';

const kopf = (python: string, ...flags: string[]) => ({
  built: ['kopf', python] as const,
  command: [
    join(BUILT, python, 'bin/python'),
    '-B',
    '-m',
    'kopf',
    'run',
    ...flags,
    join(__dirname, '../fixtures/frameworks/kopf_controller.py'),
  ],
  elects: false,
  trouble: /\[ERROR/,
});

frameworkSteps({
  title: 'kopf alone, which calls kubernetes.default.svc, and watches each namespace by itself',
  ...kopf('kopf', '--namespace=team-*'),
  servesByName: true,
  obstacle: lowPortObstacle(),
});

frameworkSteps(
  { title: 'kopf with a client library', ...kopf('kopf-with-client', '--all-namespaces') },
  (shardAgain) => {
    test('with peering, the ring is not green, and names --standalone', async () => {
      const crd = crdOf('kopf.dev', 'ClusterKopfPeering', 'Cluster');
      const apply = (object: object) => cluster.kubectl(['apply', '-f', '-'], JSON.stringify(object));
      await apply(crd);
      await cluster.kubectl(['wait', '--for=condition=Established', `crd/${crd.metadata.name}`]);
      await apply({ apiVersion: 'kopf.dev/v1', kind: 'ClusterKopfPeering', metadata: { name: 'default' } });
      await shardAgain();
      expect(await conditionBecomes(cluster, 'ControllerFits', 'OtherElection', NAME)).toContain('--standalone');
    });
  },
);
