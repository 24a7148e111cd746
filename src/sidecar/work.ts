import type { SidecarReport } from '../api/reports/sidecar';
import type { Clock } from '../runtime/clock';

/** A controller that is going to write does so within this time. */
const ANSWER_MS = 30_000;
/** So that a few changes that needed no write are not held against a shard for ever. */
const FORGET_MS = 3_600_000;
const MOST_KEYS = 1000;

/** In which namespaces or for which roots the controller was shown work, and has written. The sharder compares that between shards. */
export class Work {
  private readonly shownAt = new Map<string, number>();
  private readonly writtenIn = new Set<string>();

  constructor(private readonly clock: Clock) {}

  /** A main object has been created or changed. What a controller finds at its start may well need nothing. */
  onShown(key: string): void {
    if (this.shownAt.size < MOST_KEYS && !this.shownAt.has(key)) this.shownAt.set(key, this.clock.now());
  }

  onWritten(key: string): void {
    if (this.writtenIn.size < MOST_KEYS || this.shownAt.has(key)) this.writtenIn.add(key);
  }

  get report(): SidecarReport['work'] {
    for (const [name, at] of this.shownAt) if (this.clock.now() - at > FORGET_MS) this.shownAt.delete(name);
    const due = [...this.shownAt].filter(([, at]) => this.clock.now() - at >= ANSWER_MS).map(([name]) => name);
    const answeredIn = due.filter((name) => this.writtenIn.has(name)).length;
    return { shownIn: due.length, answeredIn, hasWritten: this.writtenIn.size > 0 };
  }
}
