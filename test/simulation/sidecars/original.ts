import { KubeClient } from '../../../src/kube/client';
import { type HeldLease, acquireLease } from '../../../src/kube/election';
import { Connection } from '../cluster/connection';
import { Process } from '../cluster/process';
import { ELECTION, ELECTION_LEASE } from './controller';
import type { SidecarWorld } from './world';

/** An unsharded replica of the controller. It works on every namespace, as soon as it leads. */
export class Original {
  readonly process: Process;
  private lease: HeldLease | undefined;
  private readonly stopped = new AbortController();

  constructor(private readonly world: SidecarWorld) {
    this.process = new Process(world.clock);
    world.originals.push(this);
    if (world.elects) void this.lead();
    world.auditor.onOriginalStart();
  }

  get isWorking(): boolean {
    return this.process.isAlive && !this.stopped.signal.aborted && (!this.world.elects || !!this.lease?.isHeld());
  }

  async stop(): Promise<void> {
    this.stopped.abort();
    if (this.world.random.chance(0.5)) await this.lease?.release();
  }

  private async lead(): Promise<void> {
    const { world, process, stopped } = this;
    const client = new KubeClient(new Connection(world, process));
    const identity = `original-${world.originals.length}`;
    const { durationSeconds } = ELECTION;
    const options = { ...ELECTION_LEASE, clock: process, identity, durationSeconds, onError: () => {} };
    while (!stopped.signal.aborted) {
      this.lease = await acquireLease(client, options, stopped.signal);
      if (this.lease) world.note('unsharded leader');
      await this.lease?.run(stopped.signal);
    }
  }
}
