import { issuedAgainByOwnRace, replicaSetsOfDeleted } from './own-races';

const create = (resource: string, name: string, time: number, pod = 'a') => {
  const times = { receivedAt: time, answeredAt: time };
  return { verb: 'create', group: '', resource, namespace: 'shop', name, user: '', pod, code: 201, ...times };
};

test('of the ReplicaSets that are created while a Deployment is deleted, only its first is excused', () => {
  const writes = [
    create('replicasets', 'web-5d4', 5),
    create('replicasets', 'web-admin-7f9', 11),
    create('replicasets', 'web-5d4', 12),
    create('replicasets', 'web-5d4', 13),
    create('replicasets', 'web-5d4', 25),
  ];
  expect(replicaSetsOfDeleted(writes, [{ namespace: 'shop', name: 'web', from: 10, until: 20 }])).toEqual([writes[2]]);
});

test.each([
  ['at once, by the pod that created the Secret', create('certificaterequests', 'web-2', 1200), ['shop/web']],
  ['by another pod', create('certificaterequests', 'web-2', 1200, 'b'), []],
  ['later', create('certificaterequests', 'web-2', 9000), []],
])("a certificate's second revision, asked for %s", (_, request, excused) => {
  expect([...issuedAgainByOwnRace([create('secrets', 'web', 1000), request])]).toEqual(excused);
});
