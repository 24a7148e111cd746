import { sidecarReport } from '../../src/api/reports/sidecar';
import { Recording } from '../../src/sidecar/recording';
import { parseRequest } from '../../src/sidecar/request';

function observe(lines: string[]) {
  const recording = new Recording({ podName: 'pod-a', namespace: 'one' });
  for (const [method, url, holder] of lines.map((line) => line.split(' ')))
    recording.record(parseRequest(method, url)!, holder);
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

const onLease = (name: string, ...requests: string[]) =>
  requests.map((request) => request.replace(/^\w+/, `$& /apis/coordination.k8s.io/v1/namespaces/one/leases/${name}`));
const RENEWED = ['GET', 'PUT me', 'PUT me', 'PUT me'];

test.each([
  ['a lock that was given back', onLease('lock', 'GET', 'PUT me', 'PUT ', 'PUT me', 'PUT me'), []],
  ['a heartbeat that is named after its holder', onLease('alive-me', ...RENEWED), []],
  [
    'an election that begins after the work has',
    ['POST /api/v1/namespaces/shop/pods', ...onLease('side', ...RENEWED)],
    [],
  ],
  [
    'an election after a lock',
    [...onLease('lock', 'GET', 'PUT me', 'PUT '), ...onLease('leader', ...RENEWED)],
    ['leader'],
  ],
])('of %s it records only the elections', (_, lines, names) =>
  expect(observe(lines).leases.map(({ name }) => name)).toEqual(names),
);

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
