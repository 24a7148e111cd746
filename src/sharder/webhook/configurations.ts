import { isDeepStrictEqual } from 'node:util';
import type { Fault } from '../../api/ring/conditions';
import { RING_LABEL, webhookConfigurationName } from '../../api/labels';
import { isConflict, messageOf, unlessNotFound } from '../../kube/errors';
import { Informer } from '../../kube/informer';
import { type WebhookConfiguration, apiVersionOf, webhookConfigurations as configurations } from '../../kube/resource';
import { WorkQueue } from '../../runtime/queue';
import { type Runnable, listen, runAll } from '../../runtime/runnable';
import type { CertificateStore } from '../certificate/store';
import { type Context, warnOnError } from '../context';
import type { RingCatalog } from '../rings/catalog';
import { type ServedRing, controllerRings } from '../rings/served-ring';
import { type Contest, contestFault, describeEdit, nextRepairAt, ongoing } from './contest';
import { WebhookProbe, probeWebhook } from './probe';
import type { WebhooksOfRing } from './rules';

const INJECT_CA = 'cert-manager.io/inject-ca-from';
/** Without it, AKS keeps adding terms to every webhook's `namespaceSelector`. Elsewhere it means nothing. */
const AKS_OPT_OUT = { 'admissions.enforcer/disabled': 'true' };

/** What became of the last attempt to write a ring's configuration. */
interface Outcome {
  readonly ring?: ServedRing;
  /** The bundle that the stored webhooks trust, if it is ours. */
  readonly caBundle?: string;
  readonly fault?: Fault<'Ready'>;
}

/** A configuration as it was when it last matched this ring and bundle. Any change since then is somebody else's. */
interface Settled {
  readonly ring: ServedRing;
  readonly caBundle: string;
  readonly configuration: WebhookConfiguration;
  readonly contest: Contest | undefined;
}

export interface ConfigurationOptions {
  readonly rings: RingCatalog;
  readonly certificates: CertificateStore;
  readonly username: string;
  readonly kindOf: (ring: ServedRing) => { readonly webhooks: WebhooksOfRing };
}

/** Keeps one MutatingWebhookConfiguration for each label ring, and restores any that is edited or deleted. */
export class WebhookConfigurations implements Runnable {
  private readonly outcomes = new Map<string, Outcome | undefined>();
  private readonly settled = new Map<string, Settled>();
  private readonly queue: WorkQueue;
  private readonly probe: WebhookProbe;

  constructor(
    private readonly context: Context,
    private readonly options: ConfigurationOptions,
  ) {
    this.probe = new WebhookProbe(context, () => this.ringToProbe());
    this.queue = new WorkQueue({
      clock: context.clock,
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
  }

  run(signal: AbortSignal): Promise<void> {
    const { context, queue, outcomes } = this;
    const { rings, certificates } = this.options;
    const informer = new Informer(context.client, configurations, {
      clock: context.clock,
      labelSelector: RING_LABEL,
      metadataOnly: true,
      onError: warnOnError(context, 'the watch of webhook configurations failed'),
    });
    const onRing = (name: string) => {
      outcomes.set(name, undefined);
      queue.add(name);
    };
    outcomes.clear();
    // A queue that has been stopped takes keys only once it runs again.
    const running = runAll(signal, [
      listen(rings.events, 'change', onRing),
      listen(certificates.events, 'change', () => outcomes.forEach((_, name) => queue.add(name))),
      listen(informer.events, 'change', (_, current, previous) => {
        queue.add((previous ?? current)?.metadata.labels?.[RING_LABEL] ?? '');
      }),
      informer,
      queue,
      this.probe,
    ]);
    for (const name of rings.names()) onRing(name);
    return running;
  }

  /** Undefined until the configuration has been written for this very spec, or has failed to be. */
  outcomeFor(ring: ServedRing): Pick<Outcome, 'fault'> | undefined {
    if (ring.spec.sidecar) return {};
    const { problem } = this.options.certificates;
    if (problem) return { fault: { reason: 'WebhookNotConfigured', message: `There is no certificate: ${problem}.` } };
    const outcome = this.outcomes.get(ring.name);
    if (outcome?.fault) return outcome;
    if (outcome?.ring !== ring) return undefined;
    const unreachable = this.probe.faultFor(this.options.rings.stored(ring.name)?.status);
    return { fault: this.contestFaultOf(ring.name) ?? unreachable };
  }

  allTrust(caBundle: string): boolean {
    return [...this.outcomes.values()].every((outcome) => outcome?.caBundle === caBundle);
  }

  private contestFaultOf(name: string): Fault<'Ready'> | undefined {
    const contest = ongoing(this.settled.get(name)?.contest, this.context.clock.now());
    return contestFault(webhookConfigurationName(name), contest);
  }

  private ringToProbe(): string | undefined {
    for (const [name, outcome] of this.outcomes) {
      if (outcome?.ring && !this.contestFaultOf(name)) return name;
    }
    return undefined;
  }

  /** Resolves with the time until a repair that has to wait. */
  private async reconcile(name: string): Promise<number | undefined> {
    const ring = this.options.rings.get(name);
    // The garbage collector removes a deleted ring's configuration. An invalid ring's is left as it is.
    if (!ring || ring.spec.sidecar || ring.fault?.reason === 'InvalidSpec') {
      this.outcomes.delete(name);
      this.settled.delete(name);
      return undefined;
    }
    const { client, clock, log } = this.context;
    const { caBundle } = this.options.certificates.material;
    const stored = await unlessNotFound(client.get(configurations, { name: webhookConfigurationName(name) }));
    const desired = this.desiredFor(ring, stored, caBundle);
    const before = this.settled.get(name);
    let contest = ongoing(before?.contest, clock.now());
    let configuration = stored;

    if (!isDeepStrictEqual(desired, { metadata: stored?.metadata, webhooks: stored?.webhooks })) {
      // A new spec or CA is written at once, whoever else is editing.
      const isRepair = before?.ring === ring && before.caBundle === caBundle;
      const edit = isRepair ? describeEdit(before.configuration, stored) : undefined;
      if (before && edit && contest && nextRepairAt(contest) > clock.now()) {
        this.settled.set(name, { ...before, contest: { ...contest, undoneAt: contest.undoneAt ?? clock.now(), edit } });
        this.outcomes.set(name, { ring, caBundle: trustsAlike(stored, before.configuration) ? caBundle : undefined });
        return nextRepairAt(contest) - clock.now();
      }
      configuration = await (stored
        ? client.replace(configurations, desired)
        : client.apply(configurations, desired, 'sharder'));
      // The server may fill in a default that we do not know, and then stores nothing new.
      if (configuration.metadata.resourceVersion !== stored?.metadata.resourceVersion) {
        log.info({ ring: name, edit }, 'wrote the webhook configuration');
        if (edit) contest = { repairs: (contest?.repairs ?? 0) + 1, repairedAt: clock.now(), edit };
      }
    }
    if (configuration) {
      this.settled.set(name, {
        ring,
        caBundle,
        configuration,
        contest: contest && { ...contest, undoneAt: undefined },
      });
    } else {
      this.settled.delete(name);
    }
    this.outcomes.set(name, { ring, caBundle });
    return undefined;
  }

  private desiredFor(ring: ServedRing, stored: WebhookConfiguration | undefined, caBundle: string) {
    const { config } = this.context;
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
      username: this.options.username,
      caBundle: injected ? Buffer.from(injected, 'base64').toString() : caBundle,
    };
    const webhooks = [...this.options.kindOf(ring).webhooks(ring, endpoint), probeWebhook(ring, endpoint)];
    return { metadata: metadataFor(ring, stored, certificate), webhooks };
  }
}

const trustsAlike = (edited: WebhookConfiguration | undefined, { webhooks }: WebhookConfiguration): boolean =>
  (edited?.webhooks ?? []).every(({ clientConfig }) => clientConfig.caBundle === webhooks?.[0]?.clientConfig.caBundle);

function metadataFor(
  { name, uid }: ServedRing,
  stored: WebhookConfiguration | undefined,
  certificate: string | undefined,
) {
  const owner = { apiVersion: apiVersionOf(controllerRings), kind: controllerRings.kind, name, uid, controller: true };
  const owners = stored?.metadata.ownerReferences ?? [];
  // Left by the reference sharder, it would have cert-manager overwrite our CA.
  const { annotations: old = {}, ...rest } = stored?.metadata ?? {};
  const annotations = Object.entries(old).filter(([key]) => !key.startsWith(INJECT_CA));
  if (certificate) annotations.push([INJECT_CA, certificate]);
  return {
    ...rest,
    annotations: { ...AKS_OPT_OUT, ...Object.fromEntries(annotations) },
    name: webhookConfigurationName(name),
    labels: { ...stored?.metadata.labels, [RING_LABEL]: name },
    ownerReferences: owners.some((existing) => existing.uid === uid) ? owners : [owner],
  };
}
