import { Duration } from 'cdk8s';
import { Code, WebhookCertificate } from '../../../src';
import { paas } from '../paas';
import { expectRefusal } from '../refusal';

const certManager = (options: any) => ({ certificate: WebhookCertificate.fromCertManager(options) });

test.each([
  ['namespace is "Infra"', 'use lower-case letters', { namespace: 'Infra' }],
  ['replicas is 0', 'use at least 1', { replicas: 0 }],
  ['code is "example.com/sharder:1"', 'use Code.fromImage', { code: 'example.com/sharder:1' }],
  ['nodeImage is ""', 'use an image reference', { code: Code.fromBuiltInSharder({ nodeImage: '' }) }],
  ['createCrd is "false"', 'expected boolean', { createCrd: 'false' }],
  ['logLevel is "trace"', '"debug"|"info"', { logLevel: 'trace' }],
  ['leaseDuration is 15', 'use a Duration', { leaseDuration: 15 }],
  ['leaseDuration is null', 'use a Duration', { leaseDuration: null }],
  ['leaseDuration is 1', 'from 3 to 300 s', { leaseDuration: Duration.seconds(1) }],
  ['shutdownDelay is 60', 'from 0 to 20 s', { shutdownDelay: Duration.minutes(1) }],
  ['maxConcurrentWrites is 0', 'from 1 to 1000', { maxConcurrentWrites: 0 }],
  ['certificate is "mine"', 'use WebhookCertificate', { certificate: 'mine' }],
  ['secretName is "My Secret"', 'use lower-case', { certificate: WebhookCertificate.fromSecret('My Secret') }],
  ['certificate.validity is 60', 'from 1 hour', certManager({ validity: Duration.minutes(1) })],
  ['issuer.kind is "issuer"', 'use a kind', certManager({ issuer: { name: 'a', kind: 'issuer' } })],
  ['networkPolicy is true', 'use an object', { networkPolicy: true }],
  ['metricsFrom is []', 'as anyone', { networkPolicy: { metricsFrom: [] } }],
  ['webhookFrom[0] is {}', 'either ipBlock or selectors', { networkPolicy: { webhookFrom: [{}] } }],
  ['cidr is "10.0.0.1"', 'use a range', { networkPolicy: { webhookFrom: [{ ipBlock: { cidr: '10.0.0.1' } }] } }],
  ['networkPolicy.from', 'is not a known field', { networkPolicy: { from: [] } }],
  ['confineToLabels is "yes"', 'expected boolean', { confineToLabels: 'yes' }],
  ['monitoring is true', 'use an object', { monitoring: true }],
  ['monitoring.interval is 300', 'from 1 to 120 s', { monitoring: { interval: Duration.minutes(5) } }],
])('a Sharder is refused: %s, %s', (value, fix, sharder) => {
  expectRefusal(() => paas({ sharder }), 'system/Sharder', value, fix);
});
