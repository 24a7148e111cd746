/** The example, with all that the ways of writing an app could lose. */
import { App, Chart, type AppProps } from 'cdk8s';
import { ApiResource, EnvValue } from 'cdk8s-plus-28';
import { Code, ControllerRing, ShardedController, Sharder } from '../../../src';

export function synthesize(props?: AppProps): string {
  const app = new App(props);
  const sharder = new Sharder(new Chart(app, 'sharder'), 'Sharder', { monitoring: {} });
  const chart = new Chart(app, 'paas', { namespace: 'paas-system' });
  const ring = new ControllerRing(chart, 'Ring', {
    sharder,
    name: 'paas',
    resources: [{ resource: ApiResource.SECRETS }],
    sidecar: { leaderElectionLease: { namespace: 'kube-system', name: 'paas' } },
  });
  new ShardedController(chart, 'Controller', {
    ring,
    code: Code.fromImage('example.com/paas:1'),
    env: { NUMBER_LIKE: EnvValue.fromValue('0o12') },
    permissions: ['default', 'kube-system'].map((namespace) => ({
      resources: [ApiResource.PODS],
      verbs: ['get'],
      namespace,
    })),
  });
  app.synth();
  return app.outdir;
}

if (require.main === module) synthesize();
