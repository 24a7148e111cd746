import { BUCKETS } from '../../../src/api/shares/map';
import { loadHash } from '../../../src/placement/hash-ring';
import { unrest, unserved } from '../../simulation/sidecars/rest';
import { DEFAULT_SETTINGS, type Settings, SidecarWorld } from '../../simulation/sidecars/world';
import { Random } from '../../support/random';

// A plan goes through every bucket, and would take most of a test's time.
jest.mock('../../../src/api/shares/map', () => ({
  ...jest.requireActual('../../../src/api/shares/map'),
  BUCKETS: 256,
}));

// Tests take these from here, so that the mocks come first.
export { undoneWork, unserved } from '../../simulation/sidecars/rest';
export { GROUP_LABEL, POOL_LABEL } from '../../simulation/sidecars/world';

const POLL_MS = 500;

/** A simulated sidecar ring in which a test says what happens. The auditor watches as in a seeded run. */
export class Stage extends SidecarWorld {
  /** The most namespaces that were unserved at one time, since the ring first came to rest. */
  mostUnserved = 0;

  static async atRest(settings: Partial<Settings> = {}): Promise<Stage> {
    const hash = await loadHash();
    const intoFewBuckets = (text: string) => hash(text) % BigInt(BUCKETS);
    const stage = new Stage(new Random(1), { ...DEFAULT_SETTINGS, settleMs: 1000, ...settings }, intoFewBuckets);
    stage.auditor.allowRounds(Infinity);
    await stage.install();
    await stage.rest();
    stage.mostUnserved = 0;
    return stage;
  }

  /** The names of the shards whose pods were evicted, in order. */
  get evicted(): string[] {
    return this.auditor.evicted.map(({ proxy }) => proxy!.view!.shard);
  }

  on(shard: string): string[] {
    return this.tenants().filter((name) => this.homeOf(name) === shard);
  }

  async pass(ms: number): Promise<void> {
    for (const end = this.clock.now() + ms; this.clock.now() < end;) {
      await this.clock.advance(POLL_MS);
      this.auditor.checkStatus();
      this.mostUnserved = Math.max(this.mostUnserved, unserved(this).length);
      if (this.auditor.violations.length > 0) throw new Error(JSON.stringify(this.auditor.violations));
    }
  }

  async until(isSo: () => unknown, withinMs = 120_000): Promise<void> {
    for (const end = this.clock.now() + withinMs; !isSo(); await this.pass(POLL_MS)) {
      if (this.clock.now() >= end) throw new Error(`not within ${withinMs} ms: ${isSo}. ${unrest(this) ?? ''}`);
    }
  }

  async rest(withinMs?: number): Promise<void> {
    await this.pass(1000);
    await this.until(() => !unrest(this), withinMs);
  }

  /** Resolves with the condition's message. */
  async untilReason(type: string, reason: string): Promise<string> {
    await this.until(() => this.condition(type)?.reason === reason);
    return this.condition(type)!.message;
  }

  /** The other replica takes over at once. */
  async changeLeader(): Promise<void> {
    const { leader } = this;
    leader!.terminate();
    this.startReplica();
    await this.until(() => this.leader && this.leader !== leader);
  }
}
