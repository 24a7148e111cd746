import { EventEmitter, once } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import { hasCode, isConflict, messageOf } from '../../kube/errors';
import { Informer } from '../../kube/informer';
import { WorkQueue } from '../../runtime/queue';
import { type Secret, keyOf, secrets } from '../../kube/resource';
import { type Runnable, listen, runAll } from '../../runtime/runnable';
import type { KubeClient } from '../../kube/client';
import { type Context, warnOnError } from '../context';
import { type Issued, issueCertificate } from '../../runtime/certificate';
import { type KeyPair, type Material, expiryOf, firstMaterial, isUsable, readMaterial, secretData } from './material';

const REMIND_MS = 60_000;

/**
 * Keeps the webhook's certificate in a Secret, and follows that Secret.
 * Any replica issues or restores it, because a replica must be able to get ready while no sharder of ours leads.
 * An external one is only read.
 */
export class CertificateStore implements Runnable {
  readonly events = new EventEmitter<{ change: [] }>();
  private readonly ref: { namespace: string; name: string };
  private readonly dnsName: string;
  private readonly informer: Informer<Secret>;
  private readonly queue: WorkQueue;
  private known?: Material;
  /** What last kept it from reading or writing the Secret. */
  private error?: unknown;

  constructor(private readonly context: Context) {
    const { namespace, certificate, webhook } = context.config;
    this.ref = { namespace, name: certificate.secretName };
    this.dnsName = `${webhook.serviceName}.${namespace}.svc`;
    this.informer = new Informer(context.client, secrets, {
      clock: context.clock,
      namespace,
      fieldSelector: `metadata.name=${certificate.secretName}`,
      onError: (error) => this.onError('the watch of the certificate Secret failed', error),
    });
    this.queue = new WorkQueue({
      clock: context.clock,
      concurrency: 1,
      backoff: { initialMs: 200, maxMs: 5000 },
      process: () => this.reconcile(),
      onError: (_, error) => {
        if (!isConflict(error)) this.onError('cannot write the certificate Secret', error);
      },
    });
  }

  run(signal: AbortSignal): Promise<void> {
    const enqueue = () => this.queue.add(keyOf(this.ref));
    const { events } = this.informer;
    // A list that finds no Secret changes nothing in the cache, and still calls for a reconcile.
    return runAll(signal, [
      listen(events, 'change', enqueue),
      listen(events, 'listed', enqueue),
      this.informer,
      this.queue,
    ]);
  }

  /** Resolves once there is a certificate to serve. Rejects if the signal aborts first. */
  async whenSynced(signal: AbortSignal): Promise<void> {
    if (!this.known) await once(this.events as EventEmitter, 'change', { signal });
  }

  /** Why there is no certificate. Undefined while one is being read or issued for the first time. */
  get problem(): string | undefined {
    return this.known || this.error === undefined ? undefined : messageOf(this.error);
  }

  /** No ring has granted access to the Secret. */
  get isForbidden(): boolean {
    return hasCode(this.error, 403);
  }

  get material(): Material {
    if (!this.known) throw new Error('the certificate is not loaded yet');
    return this.known;
  }

  get serving(): KeyPair {
    return this.material.current;
  }

  issue(): Issued {
    const { config, clock } = this.context;
    return issueCertificate([this.dnsName], config.certificate.validitySeconds, clock.date());
  }

  /** Fails with a conflict unless the Secret is as we last saw it. */
  async write(material: Material, client: KubeClient): Promise<void> {
    const stored = this.informer.get(keyOf(this.ref));
    const secret = {
      metadata: { ...stored?.metadata, ...this.ref },
      type: stored?.type ?? 'kubernetes.io/tls',
      data: secretData(material),
    };
    await (stored ? client.replace(secrets, secret) : client.create(secrets, secret));
  }

  private onError(message: string, error: unknown): void {
    this.error = error;
    warnOnError(this.context, message)(error);
  }

  private async reconcile(): Promise<number | undefined> {
    const date = this.context.clock.date();
    const material = readMaterial(this.informer.get(keyOf(this.ref)), this.dnsName, date);
    if (!material && this.context.config.certificate.external) {
      const needs = `an unexpired tls.crt for ${this.dnsName}, its tls.key, and its CA in ca.crt`;
      this.context.log.warn({ secret: keyOf(this.ref) }, `the certificate Secret needs ${needs}`);
      this.error = `Secret ${keyOf(this.ref)} needs ${needs}`;
      return REMIND_MS;
    }
    if (!material) {
      // What we were serving is what the API server trusts, so putting it back fails no handshake.
      const { known } = this;
      const restorable = known && isUsable(known.current, known.caBundle, this.dnsName, date);
      await this.write(restorable ? known : firstMaterial(this.issue()), this.context.client);
      this.context.log.info(
        { secret: keyOf(this.ref) },
        restorable ? 'restored the certificate' : 'issued a certificate',
      );
      return undefined;
    }
    if (!isDeepStrictEqual(material, this.known)) {
      this.known = material;
      this.events.emit('change');
    }
    return expiryOf(material.current) - date.getTime();
  }
}
