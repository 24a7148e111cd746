import type { Assignment } from '../../src/api/labels';
import { admitCreate, admitUpdate, isSteady, placementShelfLifeMs } from '../../src/sharder/namespaces/admission';
import { nextLeaseWrite } from '../../src/membership/lease-state';
import { nextStep } from '../../src/sharder/namespaces/step';
import { ApiServer } from './api-server';
import { Auditor } from './auditor';
import { Clock, Process } from './clock';
import { Leader } from './leader';
import { Provisos } from './provisos';
import type { Random } from '../support/random';
import { Shard } from './shard';
import { Webhook } from './webhook';

/** The decisions that a test may wrap, to see what happens without one of their rules. */
export const CORE = { admitCreate, admitUpdate, isSteady, placementShelfLifeMs, nextLeaseWrite, nextStep };
export type Core = typeof CORE;

export interface Settings {
  readonly quietMs: number;
  readonly drainTimeoutMs: number;
  readonly rejoinMs: number;
  readonly hasMembers: boolean;
  /** The longest that a reconcile takes, not counting its writes. */
  readonly reconcileMs: number;
  /** The longest that a shard's cache lags while it is not stalled. */
  readonly cacheLagMs: number;
  readonly faults: readonly string[];
}

/** Everything in one run. */
export class World {
  readonly clock = new Clock();
  /** Runs what never dies: the control plane and the users. */
  readonly process = new Process(this.clock);
  readonly api = new ApiServer(this);
  readonly auditor = new Auditor(this);
  readonly provisos: Provisos;
  readonly webhook: Webhook;
  /** The latest process of each name. */
  readonly shards = new Map<string, Shard>();
  /** The latest one, which may have crashed. */
  leader!: Leader;
  /** Where placement wants each namespace, if that shard is ready. */
  readonly wishes = new Map<string, string>();
  readonly neverAcked = new Set<string>();
  /** Faults are being injected. */
  isHostile = false;
  /** Lets a fault strike between any two requests of the sharder. */
  onSharderRequest = () => {};

  readonly happened = new Set<string>();
  /** Absent unless the run is traced, so that `log?.()` does not even build its text. */
  readonly log?: (line: string) => void;

  constructor(
    readonly random: Random,
    readonly settings: Settings,
    readonly core: Core,
    trace?: string[],
  ) {
    this.provisos = new Provisos(this);
    this.webhook = new Webhook(this);
    if (!trace) return;
    this.log = (line) => trace.push(`${(this.clock.now / 1000).toFixed(3).padStart(8)}  ${line}`);
    this.logCommits(this.log);
  }

  note(event: string): void {
    this.happened.add(event);
    this.log?.(`(${event})`);
  }

  startShard(name: string): void {
    this.log?.(`${name} starts`);
    this.shards.set(name, new Shard(this, name));
  }

  startLeader(): void {
    this.log?.('a sharder starts to lead');
    this.leader = new Leader(this);
  }

  private logCommits(log: (line: string) => void): void {
    const labels = (now: Assignment | undefined) =>
      now ? `${now.shard ?? 'unlabelled'}${now.draining ? ', drain' : ''}` : 'deleted';
    const { namespaces, objects, leases } = this.api;
    namespaces.onChange(this.process, (record) => log(`Namespace ${record!.name}: ${labels(record)}`));
    objects.onChange(this.process, (object, previous) => {
      const origin = !previous && object!.owner ? ` (child of ${object!.owner})` : '';
      log(`${(object ?? previous)!.name}${origin}: ${labels(object)}`);
    });
    leases.onChange(this.process, (lease, previous) => {
      if (lease?.holder === previous?.holder && lease?.stateLabel === previous?.stateLabel) return;
      const state = lease
        ? `held by ${lease.holder || 'nobody'}, labelled ${lease.stateLabel ?? 'nothing'}`
        : 'deleted';
      log(`Lease ${(lease ?? previous)!.name}: ${state}`);
    });
  }
}
