import { App, Chart, Include, Testing, Yaml } from 'cdk8s';
import { Code, ControllerRing, Sharder, Workload } from '../../../src';
import { sidecarConfig } from '../../../src/api/config/sidecar';
import { APPS } from '../paas';

export const ACCOUNT_PATH = '/var/run/secrets/kubernetes.io/serviceaccount';
export const LABELS = { app: 'operator' };

export const object = (apiVersion: string, kind: string, fields: object = {}, name = 'operator') => ({
  apiVersion,
  kind,
  metadata: { name, namespace: 'vendor' },
  ...fields,
});

/** Each part is untyped, so that a test can get it wrong. */
export interface Parts {
  readonly ring?: any;
  /** Null makes it a label ring. */
  readonly sidecar?: any;
  readonly member?: any;
  readonly name?: string;
  readonly kind?: string;
  readonly spec?: any;
  readonly pod?: any;
  readonly container?: any;
  readonly account?: any;
  readonly others?: object[];
}

export function workloadOf({ kind = 'Deployment', ...parts }: Parts, name = 'operator') {
  const containers = [{ name: 'manager', image: 'example.com/operator:1', ...parts.container }];
  const template = { metadata: { labels: LABELS }, spec: { serviceAccountName: 'operator', containers, ...parts.pod } };
  return object('apps/v1', kind, { spec: { selector: { matchLabels: LABELS }, template, ...parts.spec } }, name);
}

/** A vendor's manifests, read with `Include`, and a ring that their workload is not yet a member of. */
export function vendor(parts: Parts = {}) {
  const app = new App();
  const sharder = new Sharder(new Chart(app, 'system'), 'Sharder', { code: Code.fromImage('example.com/sharder:1') });
  const chart = new Chart(app, 'vendor');
  const documents = [
    object('v1', 'ServiceAccount', parts.account),
    workloadOf(parts, parts.name),
    ...(parts.others ?? []),
  ];
  // cdk8s would start a process to read the file.
  jest.spyOn(Yaml, 'load').mockReturnValueOnce(JSON.parse(JSON.stringify(documents)));
  const include = new Include(chart, 'Include', { url: 'install.yaml' });
  const ring = new ControllerRing(chart, 'Ring', {
    sharder,
    name: 'apps',
    resources: [{ resource: APPS }],
    sidecar: parts.sidecar === null ? undefined : (parts.sidecar ?? {}),
    ...parts.ring,
  });

  const all = (kind?: string) => Testing.synth(chart).filter((each) => each.kind === (kind ?? each.kind));
  const workload = (name = 'operator') => all(parts.kind ?? 'Deployment').find((each) => each.metadata.name === name);
  const pod = (name?: string) => workload(name).spec.template.spec;
  return { app, sharder, chart, include, ring, all, workload, pod, sidecar: () => pod().initContainers.at(-1) };
}

export function sharded(parts: Parts = {}) {
  const built = vendor(parts);
  built.ring.addMember(Workload.find(built.include, parts.name ?? 'operator'), parts.member);
  return built;
}

/** As the sidecar of a pod template reads it. */
export const configOf = ({ spec }: any) =>
  sidecarConfig.parse(JSON.parse(envOf(spec.initContainers.at(-1)).SHARD_SIDECAR_CONFIG!));

export const envOf = ({ env }: { env: { name: string; value?: string }[] }) =>
  Object.fromEntries(env.map(({ name, value }) => [name, value]));
