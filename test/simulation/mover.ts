import type { Assignment } from '../../src/api/labels';
import { type MoveMemory, type Step, type Write, needsListsInOrder } from '../../src/sharder/namespaces/step';
import { isStray } from '../../src/api/labels';
import { APPS, CONFIG_MAPS, type Namespace, type RingObject, SECRETS, failed } from './api-server';
import type { Steps } from './clock';
import type { Leader } from './leader';
import type { World } from './world';

const GENERATION_GAP_MS = 100;
const RETRY_MS = 100;

/** The passes over one namespace: src/sharder/leader/{mover,namespace-reader,label-writer}.ts. */
export class Mover {
  /** Where the planner wants the namespace, if not where it is. */
  target: string | undefined;
  stuck: RingObject | undefined;
  /** Not known to be at rest. */
  isBusy = false;

  private memory: MoveMemory<RingObject> | undefined;
  private wroteAt: number | undefined;
  private strays = 0;
  private isRunning = false;
  private again = false;
  private passes = 0;

  constructor(
    private readonly world: World,
    private readonly leader: Leader,
    readonly name: string,
  ) {}

  look(): void {
    this.again = true;
    if (this.isRunning) return;
    this.isRunning = true;
    this.leader.process.start(this.run());
  }

  /** The shards have changed, which may be what it waits for. */
  revisit(): void {
    if (this.isBusy && (this.strays > 0 || this.memory?.drain || this.memory?.quiet || this.stuck)) this.look();
  }

  private *run(): Steps {
    let delayMs;
    while (this.again) {
      this.again = false;
      this.passes++;
      delayMs = yield* this.pass();
    }
    this.isRunning = false;
    const { passes } = this;
    if (delayMs !== undefined) this.leader.process.after(delayMs, () => passes === this.passes && this.look());
  }

  private *pass(): Steps<number | undefined> {
    const { api, clock, core, settings } = this.world;
    this.isBusy = true;
    const readStartedAt = clock.now;
    const record = yield* this.read(() => api.namespaces.get(this.name)!);
    this.leader.track(record);
    // Lists that go side by side are modelled in their worst order, children first.
    let objects = needsListsInOrder(record) ? [] : yield* this.list([CONFIG_MAPS, SECRETS, APPS]);
    if (needsListsInOrder(record, objects)) objects = yield* this.list([CONFIG_MAPS, APPS, SECRETS]);

    const view = {
      record,
      objects,
      target: this.target,
      standingOf: this.leader.leases.membership.standingOf,
      frozen: false,
      readStartedAt,
      now: clock.now,
      wroteAt: this.wroteAt,
      quietMs: settings.quietMs,
      drainTimeoutMs: settings.drainTimeoutMs,
    };
    const step = core.nextStep(view, this.memory);
    this.world.log?.(`sharder decides on ${this.name}, wanted on ${this.target ?? 'its shard'}: ${describe(step)}`);
    if ((step.memory.setback?.count ?? 0) > (this.memory?.setback?.count ?? 0)) this.world.note('timeout');
    const strays = objects.filter((object) => isStray(object, record));
    this.memory = step.memory;
    this.stuck = step.stuck;
    this.strays = strays.length;

    if (!(yield* this.carryOut(record, step, readStartedAt))) return RETRY_MS;
    const labelled = step.writes.flatMap((write) => (write.kind === 'label' ? write.objects : []));
    this.strays = strays.filter((object) => !labelled.includes(object)).length;
    if (step.writes.length > 0) this.wroteAt = clock.now;
    if (step.lookAgainMs === undefined && this.strays === 0 && !record.draining) {
      this.isBusy = false;
      this.memory = this.wroteAt = this.stuck = undefined;
    }
    return step.lookAgainMs;
  }

  private *list(resources: RingObject['resource'][]): Steps<RingObject[]> {
    const objects = [];
    for (const listed of resources) {
      const matches = ({ resource, namespace }: RingObject) => resource === listed && namespace === this.name;
      objects.push(...(yield* this.read(() => this.world.api.objects.list(matches))));
    }
    return objects;
  }

  private *carryOut(record: Namespace, { fences, writes, memory }: Step<RingObject>, readAt: number): Steps<boolean> {
    const { leases } = this.leader;
    leases.dropClaims(this.name);
    leases.claim(this.name, fences);
    for (const shard of fences) if (!(yield* leases.raiseFence(shard))) return false;

    const mayWrite = () => fences.every((shard) => leases.holds(shard));
    for (const [index, write] of writes.entries()) {
      if (write.kind === 'record') {
        if (!mayWrite() || !(yield* this.writeRecord(record, write.record, fences))) return false;
        continue;
      }
      if (write.kind === 'label' && writes[index - 1]?.kind === 'label') yield GENERATION_GAP_MS;
      let hadConflict = false;
      for (const object of write.objects) {
        const outcome = mayWrite() ? yield* this.writeLabels(object, write, readAt) : 'timeout';
        if (outcome === 'timeout') return false;
        hadConflict ||= outcome === 'conflict';
      }
      if (hadConflict) return false;
    }
    if (!memory.quiet) leases.dropClaims(this.name);
    return true;
  }

  private *writeRecord(read: Namespace, wanted: Assignment, fences: readonly string[]): Steps<boolean> {
    const written = yield* this.write(() => this.world.api.namespaces.put({ ...read, ...wanted }));
    if (failed(written)) return false;
    if (read.shard !== undefined && read.shard !== wanted.shard) {
      this.world.note(fences.includes(read.shard) ? 'failover' : 'handover');
    }
    this.leader.track(written);
    return true;
  }

  private writeLabels(object: RingObject, write: Write<RingObject>, readAt: number) {
    const { api, auditor, clock, provisos } = this.world;
    const sentAt = clock.now;
    const labelled = (shard: string) => ({
      ...object,
      shard,
      draining: false,
      assignedAt: shard === object.shard ? object.assignedAt : clock.now,
      unvetted: false,
      graceMs: provisos.graceMs(this.name, sentAt),
    });
    return this.write(() => {
      const written = api.objects.put(write.kind === 'label' ? labelled(write.shard) : { ...object, draining: true });
      if (!failed(written)) auditor.onSharderWrite(written, readAt);
      return written;
    });
  }

  private read<T>(look: () => T) {
    this.world.onSharderRequest();
    return this.world.api.read(look);
  }

  private write<T>(commit: () => T) {
    this.world.onSharderRequest();
    return this.world.api.write(commit, this.world.settings.quietMs);
  }
}

function describe({ fences, writes, memory }: Step<RingObject>): string {
  const actions = [
    ...fences.map((shard) => `hold ${shard}`),
    ...writes.map((write) => (write.kind === 'record' ? 'record' : `${write.kind} ${write.objects.length}`)),
    ...(memory.quiet ? ['keep quiet'] : memory.drain ? ['wait for acks'] : []),
  ];
  return actions.join(', ') || 'nothing';
}
