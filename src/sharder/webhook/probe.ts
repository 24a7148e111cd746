/** The rings' webhooks fail open, so nothing else would tell that the API server cannot call them. */
import type { V1MutatingWebhook } from '@kubernetes/client-node';
import type { Fault } from '../../api/ring/conditions';
import { DOMAIN } from '../../api/labels';
import type { RingStatus } from '../../api/ring/schema';
import { hasCode } from '../../kube/errors';
import { pathOf } from '../../kube/resource';
import type { Runnable } from '../../runtime/runnable';
import type { Context } from '../context';
import { controllerRings } from '../rings/served-ring';
import { type WebhookEndpoint, type WebhookRing, rulesFor, webhook } from './rules';

const PROBE_LABEL = `${DOMAIN}/webhook-probe`;
const FAILED_CALL = /failed calling webhook "probe\.sharding\.timebertt\.dev"(: .*)?/;

const PAUSE_MS = 30_000;
const RETRY_MS = 5000;
/** Fewer can come from a pod that is starting or has just died. */
const FAILURES_TO_REPORT = 3;

/**
 * Matches nothing but the probe, a dry run that puts a label on the ring's status. It fails closed, so the API server
 * tells the prober why it could not call. Every version of the sharder simply allows it.
 */
export function probeWebhook({ name }: WebhookRing, endpoint: WebhookEndpoint): V1MutatingWebhook {
  const status = { group: controllerRings.group, resource: `${controllerRings.resource}/status` };
  const matching = {
    rules: rulesFor([status], 'Cluster', ['UPDATE']),
    objectSelector: { matchLabels: { [PROBE_LABEL]: name } },
  };
  const everywhere = { name: `${name}/probe`, namespaceSelector: {} };
  return Object.assign(webhook('probe', everywhere, endpoint, matching), { failurePolicy: 'Fail' });
}

/** Has the API server call the sharder. All rings share the Service and the certificate, so one stands for all. */
export class WebhookProbe implements Runnable {
  private failures = 0;
  private reported?: Fault<'Ready'>;
  private hasVerdict = false;

  /** @param pickRing - one whose configuration is as the sharder wrote it, if there is any */
  constructor(
    private readonly context: Context,
    private readonly pickRing: () => string | undefined,
  ) {}

  /** A new leader keeps what the ring's status says, until it knows better. */
  faultFor(status: RingStatus | undefined): Fault<'Ready'> | undefined {
    if (this.hasVerdict) return this.reported;
    const stored = status?.conditions?.find(({ reason }) => reason === 'WebhookUnreachable');
    return stored && { reason: 'WebhookUnreachable', message: stored.message };
  }

  async run(signal: AbortSignal): Promise<void> {
    for (let reached = false; ;) {
      await this.context.clock.sleep(reached ? PAUSE_MS : RETRY_MS, signal);
      if (signal.aborted) return;
      const ring = this.pickRing();
      if (ring === undefined) this.clear();
      reached = ring !== undefined && (await this.probe(ring));
    }
  }

  private async probe(name: string): Promise<boolean> {
    try {
      await this.context.client.request({
        method: 'PATCH',
        path: pathOf(controllerRings, { name }, 'status'),
        query: { dryRun: 'All' },
        contentType: 'application/merge-patch+json',
        body: { metadata: { labels: { [PROBE_LABEL]: name } } },
      });
      this.clear();
      this.hasVerdict = true;
      return true;
    } catch (error) {
      // Any other error says nothing of the webhook, and the ring's status writer meets it too.
      const failedCall = hasCode(error, 500) && FAILED_CALL.exec(error.message);
      if (failedCall && ++this.failures === FAILURES_TO_REPORT) this.report(failedCall[1] ?? '');
      return false;
    }
  }

  private clear(): void {
    this.failures = 0;
    this.reported = undefined;
  }

  private report(cause: string): void {
    const { port, listenPort = port } = this.context.config.webhook;
    const message =
      `The API server cannot call the sharder's webhook${cause}. New objects get their shard late, and nothing guards ` +
      `the ring's labels. Let the control plane reach port ${listenPort} of the sharder's pods, or set another webhookPort.`;
    this.reported = { reason: 'WebhookUnreachable', message };
    this.hasVerdict = true;
  }
}
