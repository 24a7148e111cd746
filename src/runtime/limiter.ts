interface Waiting {
  readonly since: number;
  readonly start: () => void;
}

export interface Turn {
  /** Lower numbers go first. */
  readonly priority: number;
  /** When the larger job began, such as the move that a write belongs to. The oldest goes first, and so ends soonest. */
  readonly since: number;
}

/** Bounds how many tasks run at once. */
export class Limiter {
  private active = 0;
  private readonly lanes: (Waiting[] | undefined)[] = [];

  constructor(private readonly limit: number) {}

  /** Whether tasks are waiting. */
  get isBackedUp(): boolean {
    return this.lanes.some((lane) => lane?.length);
  }

  async schedule<T>({ priority, since }: Turn, task: () => Promise<T>): Promise<T> {
    if (this.active < this.limit) this.active++;
    else await new Promise<void>((start) => this.enqueue(priority, { since, start }));
    try {
      return await task();
    } finally {
      const next = this.lanes.find((lane) => lane?.length)?.shift();
      if (next) next.start();
      else this.active--;
    }
  }

  private enqueue(priority: number, waiting: Waiting): void {
    const lane = (this.lanes[priority] ??= []);
    lane.splice(lane.findLastIndex(({ since }) => since <= waiting.since) + 1, 0, waiting);
  }
}
