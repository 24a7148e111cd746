import { RING_LABEL, SIDECAR_REPORT_ANNOTATION } from '../api/labels';
import type { SidecarReport } from '../api/reports/sidecar';
import { type HeldLease, acquireLease } from '../kube/election';
import type { Runnable } from '../runtime/runnable';
import { anySignal, whenAborted } from '../runtime/signals';
import { type Context, warnOnError } from './context';
import { Recording } from './recording';
import type { ResourceRequest } from './request';

/** The sidecar in observe mode. It has no shard, and publishes its recording on a Lease that is named after the pod. */
export class Observer implements Runnable {
  private readonly recording: Recording;
  private readonly firstRequest = new AbortController();
  private held: HeldLease | undefined;

  constructor(private readonly context: Context) {
    this.recording = new Recording(context.settings);
  }

  get isReady(): boolean {
    return this.held?.isHeld() === true;
  }

  record(request: ResourceRequest | undefined, holder?: string): void {
    if (!this.firstRequest.signal.aborted) this.firstRequest.abort();
    if (request) this.recording.record(request, holder);
  }

  async run(stop: AbortSignal): Promise<void> {
    const { client, clock, settings } = this.context;
    const { namespace, podName: name, ring, leaseDurationSeconds: durationSeconds } = settings;
    const annotations = () => {
      const report: SidecarReport = {
        pod: name,
        podUid: settings.podUid,
        controller: 'AtWork',
        refused: {},
        observed: this.recording.observed,
      };
      return { [SIDECAR_REPORT_ANNOTATION]: JSON.stringify(report) };
    };
    const onError = warnOnError(this.context, "a request for the pod's Lease failed");
    const election = {
      clock,
      namespace,
      name,
      identity: name,
      labels: { [RING_LABEL]: ring },
      durationSeconds,
      onError,
    };
    await whenAborted(anySignal(stop, this.firstRequest.signal));
    while (!stop.aborted) {
      this.held = await acquireLease(client, { ...election, annotations: annotations() }, stop);
      this.held?.annotate(annotations);
      await this.held?.run(stop);
    }
    await this.held?.release();
  }
}
