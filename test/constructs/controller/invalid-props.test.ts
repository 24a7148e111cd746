import { Duration, Size } from 'cdk8s';
import { ApiResource, Cpu, EnvValue } from 'cdk8s-plus-28';
import { Code } from '../../../src';
import { bundleOf, paas } from '../paas';
import { expectRefusal } from '../refusal';

const { SECRETS } = ApiResource;

test.each([
  ['ring is missing', 'pass the ControllerRing', { ring: undefined }],
  ['code is "paas:1"', 'use Code.fromImage or Code.fromBundle', { code: 'paas:1' }],
  ['code is [Function: fromImage]', 'use Code.fromImage', { code: Code.fromImage }],
  ['image is "my image"', 'use an image reference', { code: Code.fromImage('my image') }],
  ['command is "run"', 'expected array', { code: Code.fromImage('paas:1', { command: 'run' as any }) }],
  ['no file "missing.ts"', 'give the path', { code: Code.fromBundle('missing.ts') }],
  ['main.ts:2', 'Could not resolve "./missing"', { code: bundleOf('\nimport "./missing";') }],
  ['name is "aaaa', 'use at most 46 characters', { name: 'a'.repeat(47) }],
  ['replicas is 1.5', 'use a whole number', { replicas: 1.5 }],
  ['replicas is NaN', 'use a whole number', { replicas: NaN }],
  ['maxDisrupted is -1', 'use at least 0', { maxDisrupted: -1 }],
  ['createNamespace is "false"', 'expected boolean', { createNamespace: 'false' }],
  ['args[1] is 3', 'expected string', { args: ['--workers', 3] }],
  ['env.MODE is "fast"', 'use an EnvValue', { env: { MODE: 'fast' } }],
  ['env sets SHARD_NAME', 'leave it out', { env: { SHARD_NAME: EnvValue.fromValue('a') } }],
  ['env sets BUNDLE_DIR', 'leave it out', { code: bundleOf(''), env: { BUNDLE_DIR: EnvValue.fromValue('/') } }],
  ['readiness is {"httpGet":{}}', 'use a Probe', { readiness: { httpGet: {} } }],
  ['resources.limits', 'is not a known field', { resources: { limits: { memory: '1Gi' } } }],
  ['resources.cpu.request is "100m"', 'use a Cpu', { resources: { cpu: { request: '100m' } } }],
  ['resources.cpu.limit is {"amount":"-1"}', 'use a Cpu', { resources: { cpu: { limit: Cpu.units(-1) } } }],
  ['resources.memory.limit is 512', 'use a Size', { resources: { memory: { limit: 512 } } }],
  [
    '2Gi of memory but limit it to 1Gi',
    'raise the limit',
    { resources: { memory: { request: Size.gibibytes(2), limit: Size.gibibytes(1) } } },
  ],
  ['podLabels.team is "a b"', 'use letters', { podLabels: { team: 'a b' } }],
  ['podLabels sets "app.kubernetes.io/name"', 'leave it out', { podLabels: { 'app.kubernetes.io/name': 'x' } }],
  ['podAnnotations.port is 8081', 'expected string', { podAnnotations: { port: 8081 } }],
  ['tolerations is {"key":"a"}', 'expected array', { tolerations: { key: 'a' } }],
  ['minReady is 15 s, but the ring settles in 15 s', 'lower minReady', { minReady: Duration.seconds(15) }],
  ['minReady is 600', "less than a rollout's deadline", { minReady: Duration.minutes(10) }],
  ['replicas is 3, but', 'leave one out', { replicas: 3, autoscaling: { maxReplicas: 5 } }],
  ['minReplicas is 2, but maxReplicas is 1', 'lower minReplicas', { autoscaling: { maxReplicas: 1 } }],
  ['autoscaling goes by cpu', 'request some', { autoscaling: { maxReplicas: 5 }, resources: { cpu: {} } }],
  ['permissions[0].verbs[0] is "GET"', 'lower-case verb', { permissions: [{ resources: [SECRETS], verbs: ['GET'] }] }],
  ['permissions[0].resources is []', 'at least one', { permissions: [{ resources: [], verbs: ['get'] }] }],
])('a ShardedController is refused: %s, %s', (value, fix, controller) => {
  expectRefusal(() => paas({ controller }).all(), 'paas/Controller', value, fix);
});
