import { type Runnable, periodically } from '../../runtime/runnable';
import { type Context, warnOnError } from '../context';
import { expiryOf, promoted, staged } from './material';
import { nextRotationStep } from './rotation';
import type { CertificateStore } from './store';

/** Replaces the CA and the certificate before they expire. */
export class CertificateRotator implements Runnable {
  private readonly validityMs: number;
  private trustedSince?: number;

  /** @param allTrust - whether every webhook configuration carries this bundle */
  constructor(
    private readonly context: Context,
    private readonly certificates: CertificateStore,
    private readonly allTrust: (caBundle: string) => boolean,
  ) {
    this.validityMs = context.config.certificate.validitySeconds * 1000;
  }

  async run(signal: AbortSignal): Promise<void> {
    const { clock, config } = this.context;
    if (config.certificate.external) return;
    const rotate = () => this.rotateIfDue().catch(warnOnError(this.context, 'cannot rotate the certificate'));
    await periodically(clock, Math.min(10_000, this.validityMs / 60), rotate).run(signal);
  }

  private async rotateIfDue(): Promise<void> {
    const { client, clock, log } = this.context;
    const { certificates } = this;
    const { material } = certificates;
    const now = clock.now();
    this.trustedSince = material.next && this.allTrust(material.caBundle) ? (this.trustedSince ?? now) : undefined;
    const state = {
      remainingMs: expiryOf(material.current) - clock.date().getTime(),
      staged: material.next !== undefined,
      trustedForMs: now - (this.trustedSince ?? now),
    };
    const step = nextRotationStep(state, this.validityMs);
    if (!step) return;
    const next = step === 'stage' ? staged(material, certificates.issue()) : promoted(material);
    await certificates.write(next, client);
    log.info({}, step === 'stage' ? 'published a new CA' : 'switched to the new certificate');
  }
}
