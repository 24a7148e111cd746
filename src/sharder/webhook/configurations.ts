import { isDeepStrictEqual } from 'node:util';
import type { Fault } from '../../api/conditions';
import { RING_LABEL, webhookConfigurationName } from '../../api/labels';
import { ringWebhooks } from './rules';
import { isConflict, messageOf, unlessNotFound } from '../../kube/errors';
import { Informer } from '../../kube/informer';
import { WorkQueue } from '../../runtime/queue';
import { type WebhookConfiguration, apiVersionOf, webhookConfigurations as configurations } from '../../kube/resource';
import { onAbort } from '../../runtime/signals';
import { type Context, warnOnError } from '../context';
import { type Ring, controllerRings } from '../rings/catalog';
import type { Replica } from '../leader';

const INJECT_CA = 'cert-manager.io/inject-ca-from';

/** What became of the last attempt to write a ring's configuration. */
type Outcome =
  | { readonly ring: Ring; readonly caBundle: string; readonly fault?: undefined }
  | { readonly ring?: undefined; readonly caBundle?: undefined; readonly fault: Fault<'Ready'> };

/** Keeps one webhook configuration for each ring, and mends any that is edited or deleted. */
export class WebhookConfigurations {
  private readonly outcomes = new Map<string, Outcome | undefined>();

  constructor(
    private readonly context: Context,
    private readonly replica: Replica,
  ) {
    const { client, signal } = context;
    const queue = new WorkQueue({
      concurrency: 4,
      backoff: { initialMs: 100, maxMs: 5000 },
      process: (name) => this.reconcile(name),
      onError: (ring, error) => {
        if (isConflict(error)) return;
        warnOnError(context, 'cannot write the webhook configuration', { ring })(error);
        const message = `Cannot write the webhook configuration: ${messageOf(error)}.`;
        this.outcomes.set(ring, { fault: { reason: 'WebhookNotConfigured', message } });
      },
    });
    const informer = new Informer(client, configurations, {
      labelSelector: RING_LABEL,
      metadataOnly: true,
      onError: warnOnError(context, 'the watch of webhook configurations failed'),
    });

    informer.onChange((_, current, previous) => queue.add((previous ?? current)?.metadata.labels?.[RING_LABEL] ?? ''));
    replica.rings.subscribe((name) => {
      this.outcomes.set(name, undefined);
      queue.add(name);
    }, signal);
    replica.certificates.onChange(() => this.outcomes.forEach((_, name) => queue.add(name)), signal);
    onAbort(signal, () => void queue.stop());
    void informer.start(signal);
  }

  /** Undefined until the configuration has been written for this very spec, or has failed to be. */
  outcomeFor(ring: Ring): Pick<Outcome, 'fault'> | undefined {
    const outcome = this.outcomes.get(ring.name);
    return outcome?.fault || outcome?.ring === ring ? outcome : undefined;
  }

  allTrust(caBundle: string): boolean {
    return [...this.outcomes.values()].every((outcome) => outcome?.caBundle === caBundle);
  }

  private async reconcile(name: string): Promise<undefined> {
    const ring = this.replica.rings.get(name);
    // A deleted ring's configuration is the garbage collector's. An invalid ring's is left as it is.
    if (!ring || ring.fault?.reason === 'InvalidSpec') {
      this.outcomes.delete(name);
      return;
    }
    const { client, config, log } = this.context;
    const { caBundle } = this.replica.certificates.material;
    const stored = await unlessNotFound(client.get(configurations, { name: webhookConfigurationName(name) }));
    const { injectCaFrom } = config.certificate;
    const certificate = injectCaFrom && `${config.namespace}/${injectCaFrom}`;
    // Where cert-manager keeps the bundle, ours serves only until it has written one.
    const injected =
      certificate &&
      stored?.metadata.annotations?.[INJECT_CA] === certificate &&
      stored.webhooks?.[0]?.clientConfig.caBundle;
    const endpoint = {
      ...config.webhook,
      namespace: config.namespace,
      username: this.replica.username,
      caBundle: injected ? Buffer.from(injected, 'base64').toString() : caBundle,
    };
    const metadata = metadataFor(ring, stored, certificate);
    const desired = { metadata, webhooks: ringWebhooks(ring, endpoint) };
    if (!isDeepStrictEqual(desired, { metadata: stored?.metadata, webhooks: stored?.webhooks })) {
      const written = await (stored ? client.replace(configurations, desired) : client.create(configurations, desired));
      if (written.metadata.resourceVersion !== stored?.metadata.resourceVersion) {
        log.info({ ring: name }, 'wrote the webhook configuration');
      }
    }
    this.outcomes.set(name, { ring, caBundle });
  }
}

function metadataFor({ name, uid }: Ring, stored: WebhookConfiguration | undefined, certificate: string | undefined) {
  const owner = { apiVersion: apiVersionOf(controllerRings), kind: controllerRings.kind, name, uid, controller: true };
  const owners = stored?.metadata.ownerReferences ?? [];
  // Left by the reference sharder, it would have cert-manager overwrite our CA.
  const { annotations: old = {}, ...rest } = stored?.metadata ?? {};
  const annotations = Object.entries(old).filter(([key]) => !key.startsWith(INJECT_CA));
  if (certificate) annotations.push([INJECT_CA, certificate]);
  return {
    ...rest,
    ...(annotations.length > 0 && { annotations: Object.fromEntries(annotations) }),
    name: webhookConfigurationName(name),
    labels: { ...stored?.metadata.labels, [RING_LABEL]: name },
    ownerReferences: owners.some((existing) => existing.uid === uid) ? owners : [owner],
  };
}
