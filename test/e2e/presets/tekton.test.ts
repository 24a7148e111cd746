import { Presets, ShardingKey } from '../../../src/index';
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
const pipelineRuns = resourceOf('tekton.dev/v1', 'PipelineRun');
const taskRuns = resourceOf('tekton.dev/v1', 'TaskRun');

const operator: Operator = {
  name: 'tekton',
  namespace: 'tekton-pipelines',
  deployment: 'tekton-pipelines-controller',
  edit(manifest) {
    const { kind, metadata } = manifest;
    // The controller works without the webhook, which is no part of the ring.
    if (/WebhookConfiguration|Autoscaler/.test(kind)) return false;
    if (kind === 'CustomResourceDefinition') delete manifest.spec.conversion;
    if (metadata.name === 'config-observability') manifest.data = { 'metrics-protocol': 'none' };
    if (kind !== 'Deployment' || metadata.name !== operator.deployment) return kind !== 'Deployment';
    withoutProbes(containerOf(manifest));
    containerOf(manifest).env.push(...['PROBES_PORT', 'PROFILING_PORT'].map((name) => ({ name, value: '0' })));
    return true;
  },
};

const taskSpec = { steps: [{ name: 'one', image: 'never-run', command: ['true'] }] };
const spec = {
  taskRunTemplate: { podTemplate: { schedulerName: 'none' } },
  pipelineSpec: {
    tasks: [
      { name: 'first', taskSpec },
      { name: 'second', taskSpec, runAfter: ['first'] },
    ],
  },
};
const rootOf = (name: string) => `tekton.dev/PipelineRun/${TEAMS[0]}/${name.split('-', 2).join('-')}`;

for (const key of [ShardingKey.NAMESPACE, ShardingKey.OBJECT]) {
  const byObject = key === ShardingKey.OBJECT;
  const audit = { resources: [pipelineRuns, taskRuns, pods], ...(byObject && { unitOf: ({ name }) => rootOf(name) }) };
  onOperators(`Tekton Pipelines, by ${key}`, [operator], () =>
    ringLife(
      controllerOf(operator, () => ({ ...Presets.tektonPipelines(), key }), audit),
      {
        units: () => (byObject ? numbered('run', 18).map(rootOf) : TEAMS),
        populate: () => crdsAreEstablished().then(() => createNamespaces(cluster, TEAMS)),
        ...runsIn(byObject ? TEAMS.map(() => TEAMS[0]) : TEAMS, {
          resource: pipelineRuns,
          spec,
          label: 'tekton.dev/pipelineRun',
          outcomeOf: ({ status }) => ({ True: 'Succeeded', False: 'Failed' })[status?.conditions?.[0].status],
        }),
      },
    ),
  );
}
