import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import type { V1Container } from '@kubernetes/client-node';
import { whenAborted } from '../../src/runtime/signals';
import { machineNow } from '../support/clock';
import { LocalContainer, timestamp } from './container';
import type { Processes } from './processes';
import { type Sandbox, prepareContainer } from './sandbox';
import { Volumes } from './volumes';

const isSidecar = ({ restartPolicy }: V1Container) => restartPolicy === 'Always';

/**
 * Starts and stops the containers of a Pod in a kubelet's order. `log`, `pid`, `signal` and the exit codes are those of
 * its first main container.
 */
export class LocalPod {
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  readonly address: string;
  readonly labels: Record<string, string>;
  readonly annotations: Record<string, string>;
  readonly logFile: string;
  readonly main: LocalContainer[];
  /** Resolves when the Pod has been terminated and its processes are gone. */
  readonly ended: Promise<void>;
  ready = false;
  terminatedAt = Infinity;

  private readonly init: LocalContainer[];
  private readonly termination = new AbortController();
  private readonly startTime = timestamp();
  private readyChangedAt = timestamp();

  constructor(sandbox: Sandbox, processes: Processes, onChange: () => void) {
    const { metadata, spec } = sandbox.pod;
    const { containers, initContainers = [] } = spec!;
    this.namespace = metadata!.namespace!;
    this.name = metadata!.name!;
    this.labels = metadata!.labels ?? {};
    this.uid = metadata!.uid!;
    this.annotations = metadata!.annotations ?? {};
    this.address = sandbox.address;
    this.logFile = join(sandbox.dir, 'log');
    mkdirSync(sandbox.dir, { recursive: true });

    const volumes = new Volumes(sandbox);
    const create = (container: V1Container) =>
      new LocalContainer(container, {
        sandbox,
        processes,
        logFile: container === containers[0] ? this.logFile : join(sandbox.dir, `${container.name}.log`),
        runsToCompletion: initContainers.includes(container) && !isSidecar(container),
        prepare: () => prepareContainer(sandbox, volumes, container),
        onChange: () => {
          this.updateReadiness();
          onChange();
        },
      });
    this.init = initContainers.map(create);
    this.main = containers.map(create);
    void this.startInOrder();
    this.ended = whenAborted(this.termination.signal).then(() => this.stopSidecars());
  }

  /** Init containers first. */
  get containers(): LocalContainer[] {
    return [...this.init, ...this.main];
  }

  containerNamed(name: string): LocalContainer {
    const container = this.containers.find((candidate) => candidate.name === name);
    if (!container) throw new Error(`pod ${this.name} has no container ${name}`);
    return container;
  }

  get container(): V1Container {
    return this.main[0].spec;
  }

  get exitCodes(): number[] {
    return this.main[0].exitCodes;
  }

  get exitedAt(): Map<number | undefined, number> {
    return this.main[0].exitedAt;
  }

  get pid(): number | undefined {
    return this.main[0].pid;
  }

  get log(): string {
    return this.main[0].log;
  }

  get terminating(): boolean {
    return this.termination.signal.aborted;
  }

  get status(): object {
    const { ready, address, init, main } = this;
    const condition = { status: ready ? 'True' : 'False', lastTransitionTime: this.readyChangedAt };
    return {
      phase: main.every(({ hasRun }) => hasRun) ? 'Running' : 'Pending',
      podIP: address,
      podIPs: [{ ip: address }],
      startTime: this.startTime,
      conditions: ['ContainersReady', 'Ready'].map((type) => ({ type, ...condition })),
      initContainerStatuses: init.map(({ status }) => status),
      containerStatuses: main.map(({ status }) => status),
    };
  }

  signal(signal: NodeJS.Signals): void {
    this.main[0].signal(signal);
  }

  terminate(graceSeconds: number): void {
    for (const container of this.containers) container.retire();
    if (!this.terminating) for (const container of this.withoutSidecars) container.signal('SIGTERM');
    this.terminatedAt = Math.min(this.terminatedAt, machineNow());
    this.termination.abort();
    const killAfter = (seconds: number, some: readonly LocalContainer[]) =>
      setTimeout(() => some.forEach((container) => container.signal('SIGKILL')), seconds * 1000);
    // A kubelet gives a sidecar 2 s, also if the other containers have used up the grace period.
    const deadlines = [
      killAfter(graceSeconds, this.withoutSidecars),
      killAfter(graceSeconds && graceSeconds + 2, this.containers),
    ];
    void this.ended.then(() => deadlines.forEach(clearTimeout));
  }

  private get withoutSidecars(): LocalContainer[] {
    return this.containers.filter(({ spec }) => !isSidecar(spec));
  }

  private async startInOrder(): Promise<void> {
    for (const container of this.init) await container.start();
    for (const container of this.main) void container.start();
  }

  /** After all other containers, and the last one first. */
  private async stopSidecars(): Promise<void> {
    await Promise.all(this.withoutSidecars.map(({ ended }) => ended));
    for (const sidecar of this.init.filter(({ spec }) => isSidecar(spec)).reverse()) {
      sidecar.signal('SIGTERM');
      await sidecar.ended;
    }
  }

  private updateReadiness(): void {
    const ready = this.containers.every((container) => container.ready);
    if (ready !== this.ready) this.readyChangedAt = timestamp();
    this.ready = ready;
  }
}
