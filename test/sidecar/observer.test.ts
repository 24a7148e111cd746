import { RING_LABEL } from '../../src/api/labels';
import { reportOf } from '../../src/api/reports/sidecar';
import { KubeClient } from '../../src/kube/client';
import { Observer } from '../../src/sidecar/observer';
import { parseRequest } from '../../src/sidecar/request';
import { Store } from '../simulation/cluster/store';
import { VirtualClock } from '../support/virtual-clock';
import { sidecarContext } from './context';
import { StoreApi } from './store-api';

test("from the controller's first request to the pod's end, the recording is on a Lease of the pod's name", async () => {
  const [clock, store, stop] = [new VirtualClock(), new Store(), new AbortController()];
  const api = new StoreApi(store);
  const observer = new Observer(sidecarContext(clock, new KubeClient(api), { sidecar: { observe: true } }));
  const lease = () => store.get('leases', { namespace: 'system', name: 'first' });
  const running = observer.run(stop.signal);
  await clock.advance(10_000);
  expect([observer.isReady, lease()]).toEqual([false, undefined]);

  observer.record(parseRequest('GET', '/version'));
  await clock.advance(10);
  expect([observer.isReady, lease().metadata.labels]).toEqual([true, { [RING_LABEL]: 'ring' }]);

  api.isDown = true;
  observer.record(parseRequest('GET', '/api/v1/pods'));
  await clock.advance(20_000);
  expect(observer.isReady).toBe(false);
  api.isDown = false;
  await clock.advance(3000);
  expect(observer.isReady).toBe(true);
  expect(reportOf(lease().metadata.annotations)?.observed?.reads).toMatchObject([{ resource: 'pods' }]);

  stop.abort();
  await running;
  expect(lease().spec.holderIdentity).toBe('');
});
