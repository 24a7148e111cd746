import { Chart, Testing } from 'cdk8s';
import { ApiResource } from 'cdk8s-plus-28';
import type { Construct } from 'constructs';
import { Code, ControllerRing, ShardedController, Sharder, WebhookCertificate } from '../../src';
import { APPS } from './paas';

const code = Code.fromImage('example.com/any:1');
const resources = [{ resource: APPS }];

/** Adds constructs with every optional object turned on, and returns the manifests of their chart. */
export function everything(scope: Construct, id: string) {
  const certificate = WebhookCertificate.fromCertManager();
  const extras = { certificate, networkPolicy: {}, confineToLabels: true, monitoring: {} };
  const sharder = new Sharder(scope, `${id}1`, extras);
  const ring = new ControllerRing(scope, `${id}2`, { sharder, name: 'paas', resources });
  const permissions = [undefined, 'web'].map((namespace) => ({
    resources: [ApiResource.PODS],
    verbs: ['get'],
    namespace,
  }));
  const options = { namespace: 'web', autoscaling: { maxReplicas: 3 }, monitoring: {}, permissions };
  new ShardedController(scope, `${id}3`, { ring, code, ...options });
  ring.grantMembership({ namespace: 'web', name: 'helm' });
  return Testing.synth(Chart.of(scope));
}
