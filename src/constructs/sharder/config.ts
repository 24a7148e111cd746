/** The sharder's config file, in a ConfigMap. */
import type { ApiObject } from 'cdk8s';
import type { Construct } from 'constructs';
import { type SharderConfigFile, sharderConfig } from '../../api/config/sharder';
import { sha256 } from '../code/hash';
import { PRUNE_LAST } from '../internal/gitops';
import { Kube, type NamespacedName } from '../internal/objects';
import { checked, refuse, seconds } from '../internal/props';
import { gracePeriodOf } from '../workload/props';
import type { SharderProps } from './props';

export const CONFIG_FILE = 'config.json';

const { shape } = sharderConfig;
// Without their defaults, so that the file holds only what the user has set.
const logLevel = shape.logLevel.unwrap().optional();
const maxConcurrentWrites = shape.maxConcurrentWrites.unwrap().optional();

export function addConfigMap(
  scope: Construct,
  { name, namespace }: NamespacedName,
  props: SharderProps,
  { certificate, webhookPort }: { certificate: SharderConfigFile['certificate']; webhookPort: number },
): ApiObject {
  const config: SharderConfigFile = {
    version: 1,
    namespace,
    webhook: { serviceName: name, listenPort: props.webhookPort === undefined ? undefined : webhookPort },
    certificate,
    logLevel: checked(scope, 'logLevel', logLevel, props.logLevel),
    maxConcurrentWrites: checked(scope, 'maxConcurrentWrites', maxConcurrentWrites, props.maxConcurrentWrites),
    leaseDurationSeconds: seconds(scope, 'leaseDuration', shape.leaseDurationSeconds, props.leaseDuration),
    sweepSeconds: seconds(scope, 'sweepInterval', shape.sweepSeconds, props.sweepInterval),
    shutdownDelaySeconds: seconds(scope, 'shutdownDelay', shape.shutdownDelaySeconds, props.shutdownDelay),
  };
  const grace = gracePeriodOf(scope, props) ?? Infinity;
  const delay = shape.shutdownDelaySeconds.parse(config.shutdownDelaySeconds);
  if (grace <= delay) {
    refuse(
      scope,
      `terminationGracePeriod is ${grace} s, but shutdownDelay is ${delay} s, so a pod would be killed while it serves ` +
        'admission: raise the grace period',
    );
  }
  const content = `${JSON.stringify(config, undefined, 2)}\n`;
  return new Kube.ConfigMap(scope, 'Config', {
    // Named by content, so that a change rolls the pods and an old pod never reads a new config.
    metadata: { namespace, name: `${name}-config-${sha256(content).slice(0, 10)}`, annotations: PRUNE_LAST },
    immutable: true,
    data: { [CONFIG_FILE]: content },
  });
}
