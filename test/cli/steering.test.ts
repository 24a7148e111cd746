/** What status and explain make of states that a running cluster leaves at once. */
import { RING_LABEL, pinAnnotation, shardLabel } from '../../src/api/labels';
import { answerFor } from '../../src/cli/explain/obstacles';
import { summarize } from '../../src/cli/status/summary';
import { parseRing } from '../../src/cli/ring';
import { Survey } from '../../src/cli/survey';

const POD = 'web-6b6f66f8b6-5qvz7';
const on = (shard: string) => ({ [shardLabel('ring')]: shard });
const lease = (name: string, holderIdentity = name) => ({
  metadata: { namespace: 'system', name, labels: { [RING_LABEL]: 'ring' } },
  spec: { holderIdentity },
});

function surveyOf({ pin = 'web-0', conditions = [] as any[], leases = [lease('web-0'), lease('web-1')] } = {}) {
  const spec = { resources: [{ group: '', resource: 'secrets' }], sharding: {} };
  const status = { observedGeneration: 1, shards: 2, availableShards: 2, conditions };
  const ring = parseRing({ metadata: { name: 'ring', generation: 1 }, spec, status }, 'sharding');
  return new Survey(ring, leases, [
    { name: 'shop', labels: on('web-0'), annotations: { [pinAnnotation('ring')]: pin } },
  ]);
}

function explain(labels: object, isLeading = true, survey = surveyOf()) {
  const facts: any = {
    ring: survey.ring,
    resource: { group: '', resource: 'secrets', main: true },
    object: { namespace: 'shop', name: 'web', labels },
    namespace: { name: 'shop', labels: on('web-0') },
    shards: survey,
    leadership: { isLeading },
  };
  const { obstacles, notes } = answerFor(facts);
  return [...obstacles, ...notes].join('\n');
}

test.each([
  ['at rest', explain(on('web-0')), /^$/],
  ['on another shard than its namespace', explain(on('web-1')), /labelled for web-1, but its namespace is on web-0/],
  ['being drained', explain({ ...on('web-0'), 'drain.alpha.sharding.timebertt.dev/ring': 'true' }), /being drained/],
  [
    'on a dead shard',
    explain(on('web-0'), true, surveyOf({ leases: [lease('web-0', ''), lease('web-1')] })),
    /web-0 is not ready/,
  ],
  ['that looks well, while nobody leads', explain(on('web-0'), false), /^NoLeader: No sharder leads/],
])('explain, of an object %s', (_, text, expected) => expect(text).toMatch(expected));

test.each([
  ["a StatefulSet's pod that is restarting", 'web-0', [lease('web-0', '')], false],
  ['one whose Lease has gone', 'web-0', [], true],
  ["a Deployment's pod that has ended", POD, [lease(POD, '')], true],
])('whether a pin to %s has lapsed', (_, pin, leases, hasLapsed) => {
  expect(summarize(surveyOf({ pin, leases })).lapsedPins).toHaveLength(Number(hasLapsed));
});
