import type { Clock } from '../../../src/runtime/clock';
import { type VirtualClock, sleepOn } from '../../support/virtual-clock';

/** One process's view of the clock. Nothing of it runs once it is killed, or while it is frozen. */
export class Process implements Clock {
  isAlive = true;
  frozenUntil = 0;
  /** How much later than it asked a timer fires, as on a busy machine. */
  timerLagMs = () => 0;

  constructor(private readonly clock: VirtualClock) {}

  now = () => this.clock.now();
  date = () => this.clock.date();
  random = () => this.clock.random();

  after(ms: number, callback: () => void): () => void {
    return this.deliverAfter(ms + this.timerLagMs(), callback);
  }

  sleep(ms: number, signal?: AbortSignal): Promise<void> {
    return sleepOn(this, ms, signal);
  }

  /** For what reaches it from outside, which no lag of its timers delays. */
  deliverAfter(ms: number, callback: () => void): () => void {
    const fire = () => {
      if (!this.isAlive) return;
      if (this.now() < this.frozenUntil) cancel = this.clock.after(this.frozenUntil - this.now(), fire);
      else callback();
    };
    let cancel = this.clock.after(ms, fire);
    return () => cancel();
  }
}

/** Delivers events to a process in order, each a little late, and none while it is stalled. */
export class EventStream {
  private busyUntil = 0;

  constructor(
    private readonly process: Process,
    private readonly lagMs: () => number,
  ) {}

  deliver(event: () => void): void {
    this.stall(Math.max(this.lagMs(), this.process.frozenUntil + 1 - this.process.now()));
    this.process.deliverAfter(this.busyUntil - this.process.now(), event);
  }

  stall(ms: number): void {
    this.busyUntil = Math.max(this.busyUntil, this.process.now() + ms);
  }
}
