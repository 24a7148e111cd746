import { sidecarReport } from '../../src/api/reports/sidecar';
import { Recording } from '../../src/sidecar/recording';
import { parseRequest } from '../../src/sidecar/request';

function observe(lines: string[]) {
  const recording = new Recording('pod-a');
  for (const line of lines) recording.record(parseRequest(...(line.split(' ') as [string, string]))!);
  return recording.observed;
}

test('records lists, watches, writes and elections, and no gets, Events, reviews, locks or heartbeats', () => {
  const observed = observe([
    'GET /api/v1/pods?watch=1',
    'GET /api/v1/namespaces/one/pods',
    'GET /api/v1/namespaces/one/secrets/key',
    'PUT /apis/apps/v1/namespaces/one/replicasets/web/status',
    'POST /api/v1/nodes',
    'POST /api/v1/namespaces/one/events',
    'POST /apis/authentication.k8s.io/v1/tokenreviews',
    ...['alive-pod-a', 'leader', 'lock'].flatMap((name) =>
      ['GET', 'PUT', 'PUT', 'PUT'].map(
        (method) => `${method} /apis/coordination.k8s.io/v1/namespaces/system/leases/${name}`,
      ),
    ),
  ]);
  expect(observed).toEqual({
    reads: [{ group: '', resource: 'pods', clusterWide: true, namespaces: ['one'], verbs: ['watch', 'list'] }],
    writes: [
      { group: 'apps', resource: 'replicasets', clusterWide: false, namespaces: ['one'], verbs: ['update'] },
      { group: '', resource: 'nodes', clusterWide: true, namespaces: [], verbs: ['create'] },
    ],
    leases: [{ namespace: 'system', name: 'leader' }],
    truncated: false,
  });
});

test('whatever is requested, the record is valid, fits in an annotation and says that it is cut', () => {
  const long = (index: number) => `${index}`.padEnd(250 + (index % 5), 'x');
  const lines = Array.from({ length: 2000 }, (_, index) => [
    `${index % 2 ? 'GET' : 'POST'} /apis/${long(index % 400)}/v1/namespaces/${long(index)}/${long(index % 400)}`,
    `PUT /apis/coordination.k8s.io/v1/namespaces/${long(index)}/leases/${long(index)}`,
  ]);
  const observed = observe(lines.flat());
  expect(sidecarReport.shape.observed.parse(observed)?.truncated).toBe(true);
  expect(JSON.stringify(observed).length).toBeLessThan(256 * 1024);
});
