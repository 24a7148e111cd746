import { monotonicNow } from './clock';

interface Waiting {
  readonly since: number;
  readonly start: () => void;
}

/** Bounds how many tasks run at once. Waiting tasks start by priority, lowest number first, and then by age. */
export class Limiter {
  private active = 0;
  private readonly lanes: (Waiting[] | undefined)[] = [];

  constructor(private readonly limit: number) {}

  /** Whether tasks are waiting. */
  get isBackedUp(): boolean {
    return this.lanes.some((lane) => lane?.length);
  }

  /** @param since - when the job began that the task is part of, so that jobs end one by one and not all late */
  async run<T>(task: () => Promise<T>, priority = 0, since = monotonicNow()): Promise<T> {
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

/** Visits up to `width` items at a time. After a failure it starts no more, waits for the rest, and throws. */
export async function inParallel<T>(
  items: Iterable<T>,
  width: number,
  visit: (item: T) => Promise<void>,
): Promise<void> {
  const pending = items[Symbol.iterator]();
  const errors: unknown[] = [];
  const worker = async () => {
    for (let next = pending.next(); !next.done && errors.length === 0; next = pending.next()) {
      try {
        await visit(next.value);
      } catch (error) {
        errors.push(error);
      }
    }
  };
  await Promise.all(Array.from({ length: width }, worker));
  if (errors.length > 0) throw errors[0];
}
