import { byDepth } from '../../api/ring/topology';
import { type Runnable, periodically, runAll } from '../../runtime/runnable';
import type { Context } from '../context';
import type { Subscriptions } from './subscriptions';
import type { View } from './view';

/** A client that does not come back stops being waited for, and nothing announces that. */
const RECHECK_MS = 1000;

/**
 * Shows a controller its new namespaces, children before their owners. Each depth is revealed only when the controller
 * has read the one below it. All the namespaces that came during one round go together in the next.
 */
export class Barrier implements Runnable {
  /** The resource whose watch the present round is waiting for. */
  waitingFor: string | undefined;
  private finished = 0;

  constructor(
    private readonly context: Context,
    private readonly view: View,
    private readonly subscriptions: Subscriptions,
  ) {}

  run(signal: AbortSignal): Promise<void> {
    const recheck = periodically(this.context.clock, RECHECK_MS, () => this.subscriptions.changes.notify());
    return runAll(signal, [recheck, { run: () => this.keepGaining(signal) }]);
  }

  /**
   * The controller has read all of the namespaces up to this number. It falls again when an informer that was no longer
   * waited for comes back, until that has caught up.
   */
  get readUpTo(): number {
    return Math.min(this.finished, ...this.subscriptions.behind(this.finished).map(({ read }) => read));
  }

  private async keepGaining(signal: AbortSignal): Promise<void> {
    const { view, context } = this;
    while (!signal.aborted) {
      if (view.latest === this.finished) {
        await view.changes.next(signal);
        continue;
      }
      const [upTo, startedAt] = [view.latest, context.clock.now()];
      for (const depth of byDepth(view.resources, ([, { depth }]) => depth).reverse()) {
        const resources = depth.map(([id]) => id);
        for (const resource of resources) view.reveal(resource, upTo);
        if (!(await this.whenRead(resources, upTo, signal))) return;
      }
      const seconds = (context.clock.now() - startedAt) / 1000;
      context.metrics.gain.observe({ controllerring: context.settings.ring }, seconds);
      context.log.info({ namespaces: upTo - this.finished, seconds }, 'gained namespaces');
      this.finished = upTo;
    }
  }

  /** False if the signal aborts first. */
  private async whenRead(resources: readonly string[], upTo: number, signal: AbortSignal): Promise<boolean> {
    const { subscriptions } = this;
    while (!signal.aborted) {
      this.waitingFor = subscriptions.behind(upTo).find(({ resource }) => resources.includes(resource))?.resource;
      if (this.waitingFor === undefined) return true;
      await subscriptions.changes.next(signal);
    }
    return false;
  }
}
