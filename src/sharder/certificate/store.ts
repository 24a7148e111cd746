import { isDeepStrictEqual } from 'node:util';
import { isConflict } from '../../kube/errors';
import { Informer } from '../../kube/informer';
import { WorkQueue } from '../../runtime/queue';
import { type Secret, keyOf, secrets } from '../../kube/resource';
import { onAbort } from '../../runtime/signals';
import type { KubeClient } from '../../kube/client';
import { type Context, warnOnError } from '../context';
import { type Issued, issueCertificate } from './issue';
import { type KeyPair, type Material, expiryOf, firstMaterial, isUsable, readMaterial, secretData } from './material';

const REMIND_MS = 60_000;

/**
 * Keeps the webhook's certificate in a Secret, and follows that Secret.
 * Any replica mends it, because a replica must be able to get ready while no sharder of ours leads. An external one is only read.
 */
export class CertificateStore {
  private readonly ref: { namespace: string; name: string };
  private readonly dnsName: string;
  private readonly informer: Informer<Secret>;
  private readonly queue: WorkQueue;
  private readonly listeners = new Set<() => void>();
  private known?: Material;

  constructor(private readonly context: Context) {
    const { namespace, certificate, webhook } = context.config;
    this.ref = { namespace, name: certificate.secretName };
    this.dnsName = `${webhook.serviceName}.${namespace}.svc`;
    this.informer = new Informer(context.client, secrets, {
      namespace,
      fieldSelector: `metadata.name=${certificate.secretName}`,
      onError: warnOnError(context, 'the watch of the certificate Secret failed'),
    });
    this.queue = new WorkQueue({
      concurrency: 1,
      backoff: { initialMs: 200, maxMs: 5000 },
      process: () => this.follow(),
      onError: (_, error) => {
        if (!isConflict(error)) warnOnError(context, 'cannot write the certificate Secret')(error);
      },
    });
    this.informer.onChange((key) => this.queue.add(key));
    onAbort(context.signal, () => void this.queue.stop());
  }

  /** Resolves once there is a certificate to serve. */
  async start(): Promise<void> {
    const { signal } = this.context;
    const loaded = new Promise<void>((resolve) => {
      this.onChange(resolve, signal);
      onAbort(signal, resolve);
    });
    await this.informer.start(signal);
    this.queue.add(keyOf(this.ref));
    await loaded;
  }

  get material(): Material {
    if (!this.known) throw new Error('the certificate is not loaded yet');
    return this.known;
  }

  get serving(): KeyPair {
    return this.material.current;
  }

  onChange(listener: () => void, until: AbortSignal): void {
    this.listeners.add(listener);
    onAbort(until, () => this.listeners.delete(listener));
  }

  issue(): Promise<Issued> {
    return issueCertificate(this.dnsName, this.context.config.certificate.validitySeconds);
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

  private async follow(): Promise<number | undefined> {
    const material = readMaterial(this.informer.get(keyOf(this.ref)), this.dnsName);
    if (!material && this.context.config.certificate.external) {
      const needs = `an unexpired tls.crt for ${this.dnsName}, its tls.key, and its CA in ca.crt`;
      this.context.log.warn({ secret: keyOf(this.ref) }, `the certificate Secret needs ${needs}`);
      return REMIND_MS;
    }
    if (!material) {
      // What we were serving is what the API server trusts, so putting it back fails no handshake.
      const { known } = this;
      const restorable = known && isUsable(known.current, known.caBundle, this.dnsName);
      await this.write(restorable ? known : firstMaterial(await this.issue()), this.context.client);
      this.context.log.info(
        { secret: keyOf(this.ref) },
        restorable ? 'restored the certificate' : 'issued a certificate',
      );
      return undefined;
    }
    if (!isDeepStrictEqual(material, this.known)) {
      this.known = material;
      for (const listener of this.listeners) listener();
    }
    return expiryOf(material.current) - Date.now();
  }
}
