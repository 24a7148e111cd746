import { appendFileSync, readFileSync } from 'node:fs';
import type { V1Container } from '@kubernetes/client-node';
import { messageOf } from '../../src/kube/errors';
import { systemClock } from '../../src/runtime/clock';
import { machineNow } from '../support/clock';
import { keepProbing, startsUp } from './probes';
import type { Processes, Running } from './processes';
import type { Command, Sandbox } from './sandbox';

export const timestamp = () => new Date().toISOString().replace(/\.\d+/, '');

export interface ContainerOptions {
  readonly sandbox: Sandbox;
  readonly processes: Processes;
  readonly logFile: string;
  /** An ordinary init container, which is not started again once it has succeeded. */
  readonly runsToCompletion: boolean;
  readonly prepare: () => Promise<Command>;
  readonly onChange: () => void;
}

/** One process of a container. Times are in milliseconds since 1970, as in the audit log. */
export interface Run {
  readonly startedAt: number;
  frozenAt?: number;
  endedAt?: number;
}

/** Runs one container as a process, and starts it again until it is stopped. */
export class LocalContainer {
  readonly runs: Run[] = [];
  /** One for each run that has ended. */
  readonly exitCodes: number[] = [];
  /** When each of those ended, by process id. */
  readonly exitedAt = new Map<number | undefined, number>();
  /** Resolves when the process is gone for good. */
  ended: Promise<void> = Promise.resolve();
  ready = false;

  private readonly stopping = new AbortController();
  private started = false;
  private state: object = { waiting: { reason: 'ContainerCreating' } };
  private lastState: object = {};
  private command?: Command;
  private process?: Running;

  constructor(
    readonly spec: V1Container,
    private readonly options: ContainerOptions,
  ) {
    appendFileSync(options.logFile, '');
  }

  get name(): string {
    return this.spec.name;
  }

  get pid(): number | undefined {
    return this.process?.pid;
  }

  get log(): string {
    return readFileSync(this.options.logFile, 'utf8');
  }

  get hasRun(): boolean {
    return this.runs.length > 0;
  }

  get status(): object {
    const { name, spec, ready, started, state, runs } = this;
    const restartCount = Math.max(0, runs.length - 1);
    return { name, image: spec.image, imageID: '', ready, started, restartCount, state, lastState: this.lastState };
  }

  /** Resolves when the next container may start: this one has passed its startup probe, completed, or been stopped. */
  start(): Promise<void> {
    return new Promise((resolve) => {
      this.ended = this.keepRunning(this.options.runsToCompletion ? () => undefined : resolve).then(resolve);
    });
  }

  signal(signal: NodeJS.Signals): void {
    if (signal === 'SIGSTOP' && this.process) this.runs.at(-1)!.frozenAt = Date.now();
    this.process?.signal(signal);
  }

  /** It is not started again. Its process is left alone. */
  retire(): void {
    this.stopping.abort();
  }

  private async keepRunning(onStarted: () => void): Promise<void> {
    const { signal } = this.stopping;
    for (let quickEnds = 0; !signal.aborted; quickEnds++) {
      const startedAt = performance.now();
      try {
        await this.runOnce(onStarted);
      } catch (error) {
        appendFileSync(this.options.logFile, `cannot create the container: ${messageOf(error)}\n`);
        this.update({ state: { waiting: { reason: 'CreateContainerError', message: messageOf(error) } } });
      }
      if (this.options.runsToCompletion && this.exitCodes.at(-1) === 0) return this.update({ ready: true });
      if (performance.now() - startedAt > 10_000) quickEnds = 0;
      await systemClock.sleep(Math.min(5000, 250 * 2 ** quickEnds), signal);
    }
  }

  private async runOnce(onStarted: () => void): Promise<void> {
    const { sandbox, processes, logFile, prepare, runsToCompletion } = this.options;
    // Kept, as a kubelet restarts a container without the API server.
    const { argv, env } = (this.command ??= await prepare());
    if (this.stopping.signal.aborted) return;

    const record: Run = { startedAt: Date.now() };
    const process = (this.process = processes.start(argv, { env, cwd: sandbox.dir, log: logFile }));
    this.runs.push(record);
    if ('terminated' in this.state) this.lastState = this.state;
    this.update({ state: { running: { startedAt: timestamp() } } });
    const run = new AbortController();
    if (!runsToCompletion) void this.probe(process, onStarted, run.signal);

    const exitCode = await process.exited;
    record.endedAt = Date.now();
    run.abort();
    this.process = undefined;
    this.exitCodes.push(exitCode);
    this.exitedAt.set(process.pid, machineNow());
    const terminated = { exitCode, reason: exitCode === 0 ? 'Completed' : 'Error', finishedAt: timestamp() };
    this.update({ ready: false, started: false, state: { terminated } });
  }

  private async probe(process: Running, onStarted: () => void, signal: AbortSignal): Promise<void> {
    const { startupProbe, readinessProbe, livenessProbe } = this.spec;
    const target = { container: this.spec, host: this.options.sandbox.address };
    if (startupProbe && !(await startsUp(startupProbe, target, signal))) return process.signal('SIGKILL');
    this.update({ started: true, ready: !readinessProbe });
    onStarted();
    if (readinessProbe) {
      const report = (ready: boolean) => ready === this.ready || this.update({ ready });
      void keepProbing(readinessProbe, { ...target, eager: true }, report, signal);
    }
    if (livenessProbe) {
      // A kubelet stops probing for liveness once the pod is terminating.
      const report = (alive: boolean) => alive || this.stopping.signal.aborted || process.signal('SIGKILL');
      void keepProbing(livenessProbe, { ...target, eager: false }, report, signal);
    }
  }

  private update(change: { ready?: boolean; started?: boolean; state?: object }): void {
    Object.assign(this, change);
    this.options.onChange();
  }
}
