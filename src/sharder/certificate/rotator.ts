import { nextRotationStep } from './rotation';
import { monotonicNow, sleep } from '../../runtime/clock';
import { expiryOf, promoted, staged } from './material';
import type { CertificateStore } from './store';
import { type Context, warnOnError } from '../context';
import type { WebhookConfigurations } from '../webhook/configurations';

/** Replaces the CA and the certificate before they expire, until the context ends. */
export async function rotateCertificates(
  context: Context,
  certificates: CertificateStore,
  webhooks: WebhookConfigurations,
): Promise<void> {
  const { client, config, log, signal } = context;
  const validityMs = config.certificate.validitySeconds * 1000;
  let trustedSince: number | undefined;

  while (!signal.aborted && !config.certificate.external) {
    const { material } = certificates;
    const now = monotonicNow();
    trustedSince = material.next && webhooks.allTrust(material.caBundle) ? (trustedSince ?? now) : undefined;
    const state = {
      remainingMs: expiryOf(material.current) - Date.now(),
      staged: material.next !== undefined,
      trustedForMs: now - (trustedSince ?? now),
    };
    const step = nextRotationStep(state, validityMs);
    try {
      const next = step === 'stage' ? staged(material, await certificates.issue()) : promoted(material);
      if (step && material === certificates.material) {
        await certificates.write(next, client);
        log.info({}, step === 'stage' ? 'published a new CA' : 'switched to the new certificate');
      }
    } catch (error) {
      warnOnError(context, 'cannot rotate the certificate')(error);
    }
    await sleep(Math.min(10_000, validityMs / 60), signal);
  }
}
