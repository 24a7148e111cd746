import { Presets } from '../../../src/index';
import { createNamespaces, numbered } from '../../support/paas';
import { pods } from '../../support/resources';
import { ringLife } from '../support/ring-life';
import { cluster } from '../support/suite';
import {
  type Operator,
  containerOf,
  controllerOf,
  crdsAreEstablished,
  onOperators,
  resourceOf,
  withoutProbes,
} from './operator';
import { runsIn } from './runs';

const TEAMS = numbered('team', 6);
const LABEL = 'workflows.argoproj.io/workflow';
const workflows = resourceOf('argoproj.io/v1alpha1', 'Workflow');
const results = resourceOf('argoproj.io/v1alpha1', 'WorkflowTaskResult');

const operator: Operator = {
  name: 'argo-workflows',
  namespace: 'argo',
  deployment: 'argo-workflows-workflow-controller',
  edit(manifest) {
    if (manifest.kind === 'ConfigMap') manifest.data.config += 'metricsConfig: { enabled: false }\n';
    if (manifest.kind !== 'Deployment') return;
    // It ignores SIGTERM.
    manifest.spec.template.spec.terminationGracePeriodSeconds = 1;
    withoutProbes(containerOf(manifest));
    containerOf(manifest).env.push({ name: 'DEFAULT_REQUEUE_TIME', value: '1s' });
  },
};

const spec = {
  entrypoint: 'both',
  schedulerName: 'none',
  templates: [
    { name: 'both', steps: ['first', 'second'].map((name) => [{ name, template: 'one' }]) },
    { name: 'one', container: { image: 'never-run', command: ['true'] } },
  ],
};

function reportResult({ metadata: { namespace, labels, annotations } }: any) {
  const name = annotations['workflows.argoproj.io/node-id'];
  const metadata = {
    namespace,
    name,
    labels: { [LABEL]: labels[LABEL], 'workflows.argoproj.io/report-outputs-completed': 'true' },
  };
  return cluster.client.apply(results, { metadata }, 'executor');
}

onOperators('Argo Workflows', [operator], () =>
  ringLife(
    controllerOf(operator, () => Presets.argoWorkflows(), { resources: [workflows, pods] }),
    {
      units: () => TEAMS,
      populate: () => crdsAreEstablished().then(() => createNamespaces(cluster, TEAMS)),
      ...runsIn(TEAMS, {
        resource: workflows,
        spec,
        label: LABEL,
        outcomeOf: ({ status }) => ({ Succeeded: 'Succeeded', Failed: 'Failed', Error: 'Failed' })[status?.phase],
        onEnd: reportResult,
      }),
    },
  ),
);
