/** A ring in which every write of a step takes effect at once, and an evicted pod stops a second later. */
import type { SharderNote } from '../../../src/api/reports/sharder-note';
import type { SidecarReport } from '../../../src/api/reports/sidecar';
import type { ShardHealth } from '../../../src/membership/membership';
import { convergenceFault } from '../../../src/sharder/sidecars/progress';
import {
  type EvictionAnswer,
  type Observation,
  type SeenNamespace,
  type State,
  recoverState,
} from '../../../src/sharder/sidecars/state';
import { type Step, nextStep } from '../../../src/sharder/sidecars/step';

interface Shard {
  health: ShardHealth;
  podUid: string;
  note: SharderNote;
  report?: Partial<SidecarReport>;
  isRejoining?: boolean;
  /** Set once it has stopped renewing. */
  renewedAt?: number;
}

type Namespace = { -readonly [K in keyof SeenNamespace]: SeenNamespace[K] };

const TICK_MS = 1000;
const LETTERS = 'bcdfghjklmnpqrstvwxz';

export class Model {
  readonly shards = new Map<string, Shard>();
  readonly namespaces = new Map<string, Namespace>();
  /** Each accepted eviction. */
  readonly evicted: { shard: string; podUid: string; at: number }[] = [];
  now = 0;
  step!: Step;
  options: Pick<Observation, 'settleMs' | 'replacementMs' | 'hash' | 'isPaused' | 'pools' | 'cordons'> = {
    isPaused: false,
    settleMs: 15_000,
    replacementMs: 60_000,
    hash: undefined,
  };
  kind: 'Deployment' | 'StatefulSet' = 'Deployment';
  template = 'bbbbbbbb';
  /** How long after an eviction the replacement is ready. */
  replacedAfterMs = 5000;
  isBlocked = false;
  /** Runs after each step, and so between its writes and the next step. */
  onStep = () => {};
  private state?: State;
  private answers = new Map<string, EvictionAnswer>();
  private timers: { at: number; action: () => void }[] = [];
  private pods = 0;

  /** At rest, with these shards and namespaces of weight 10. */
  static atRest(shards: number, namespaces: number, change: (model: Model) => void = () => {}): Model {
    const model = new Model();
    change(model);
    for (let index = 0; index < namespaces; index++) model.addNamespace(`ns-${index}`);
    model.scaleOut(shards);
    model.run(60_000);
    expect([model.step.phase, model.evicted]).toEqual(['Steady', []]);
    return model;
  }

  addNamespace(name: string, fields: Partial<Namespace> = {}): void {
    const labels = { shard: undefined, label: undefined, movingTo: undefined };
    this.namespaces.set(name, { name, weight: 10, isCovered: true, isStuck: false, ...labels, ...fields });
  }

  namespace(name: string): Namespace {
    return this.namespaces.get(name)!;
  }

  scaleOut(count: number): string[] {
    return Array.from({ length: count }, () => this.start());
  }

  start(name = this.nextName()): string {
    const { note = {} } = this.shards.get(name) ?? {};
    this.shards.set(name, { health: 'ready', podUid: `uid-${this.pods++}`, note });
    return name;
  }

  stop(name: string, isRejoining = false): void {
    Object.assign(this.shards.get(name)!, {
      health: isRejoining ? 'unsure' : 'dead',
      isRejoining,
      renewedAt: this.now,
    });
  }

  changeLeader(): void {
    this.state = undefined;
    this.answers = new Map();
  }

  get ready(): string[] {
    return [...this.shards.keys()].filter((name) => this.shards.get(name)!.health === 'ready').sort();
  }

  on(shard: string): string[] {
    return [...this.namespaces.values()].filter(({ label }) => label === shard).map(({ name }) => name);
  }

  /** How many namespaces each ready shard has, in ascending order. */
  get counts(): number[] {
    return this.ready.map((shard) => this.on(shard).length).sort((a, b) => a - b);
  }

  get fault() {
    return convergenceFault(this.step, () => true);
  }

  run(ms: number, tickMs = TICK_MS): void {
    for (const end = this.now + ms; this.now < end;) {
      this.now += tickMs;
      const due = this.timers.filter(({ at }) => at <= this.now);
      this.timers = this.timers.filter((timer) => !due.includes(timer));
      for (const { action } of due) action();
      const seen = this.observe();
      this.step = nextStep(this.state ?? recoverState(seen), seen);
      this.state = this.step.state;
      this.apply(this.step);
      this.onStep();
    }
  }

  private nextName(): string {
    const suffix = LETTERS[Math.floor(this.pods / 20) % 20] + LETTERS[this.pods % 20];
    return this.kind === 'Deployment' ? `web-${this.template}-bbb${suffix}` : `web-${this.shards.size}`;
  }

  private observe(): Observation {
    const { now, ready } = this;
    const healthOf = (name: string) => this.shards.get(name)?.health ?? 'dead';
    const shards = [...this.shards].map(([name, { podUid, note, report, renewedAt = now, isRejoining = false }]) => {
      const truth = { podUid, namespaces: this.on(name).length, gaining: 0, refused: {} };
      return [name, { report: { ...truth, ...report }, note, renewedAt, isRejoining }] as const;
    });
    return {
      ...this.options,
      ...{ now, ready, healthOf, hasNameClash: false, wasSwept: true, countedAt: now },
      live: [...this.shards.keys()].filter((name) => /ready|unsure/.test(healthOf(name))).sort(),
      shards: new Map(shards),
      namespaces: new Map([...this.namespaces].map(([name, namespace]) => [name, { ...namespace }])),
      answers: new Map(this.answers),
    };
  }

  private apply({ labels, notes, evict }: Step): void {
    for (const [name, { shard, movingTo, leasesToHold }] of labels) {
      const namespace = this.namespace(name);
      if (namespace.isStuck) continue;
      const loser = namespace.shard !== shard && this.shards.get(namespace.shard!);
      if (loser && !(leasesToHold.includes(namespace.shard!) && (loser.health === 'dead' || loser.isRejoining))) {
        throw new Error(`${name} is taken from ${namespace.shard}, which may be at work`);
      }
      Object.assign(namespace, { shard, label: shard, movingTo });
    }
    for (const [shard, note] of notes) this.shards.get(shard)!.note = note;
    for (const [shard, { podUid }] of evict) this.evict(shard, podUid);
  }

  private evict(shard: string, podUid: string): void {
    const { now, kind } = this;
    this.answers.set(podUid, this.isBlocked ? { kind: 'Refused', why: 'a budget' } : { kind: 'Accepted' });
    if (this.isBlocked || this.evicted.some((earlier) => earlier.podUid === podUid)) return;
    this.evicted.push({ shard, podUid, at: now });
    this.timers.push(
      { at: now + 1000, action: () => this.stop(shard, kind === 'StatefulSet') },
      { at: now + this.replacedAfterMs, action: () => this.start(kind === 'StatefulSet' ? shard : undefined) },
    );
  }
}
