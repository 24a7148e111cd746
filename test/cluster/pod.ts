import { appendFileSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { V1Container, V1Pod } from '@kubernetes/client-node';
import { messageOf } from '../../src/kube/errors';
import { systemClock } from '../../src/runtime/clock';
import { machineNow } from '../support/clock';
import { type Sandbox, prepareContainer } from './container';
import { keepProbing } from './probes';
import type { Processes, Running } from './processes';

const timestamp = () => new Date().toISOString().replace(/\.\d+/, '');

/** Runs the one container of a Pod as a process, and starts it again until the Pod is terminated. */
export class LocalPod {
  readonly namespace: string;
  readonly name: string;
  readonly address: string;
  readonly labels: Record<string, string>;
  readonly container: V1Container;
  readonly logFile: string;
  /** One for each run that has ended. */
  readonly exitCodes: number[] = [];
  /** When each of those ended, by process id. */
  readonly exitedAt = new Map<number | undefined, number>();
  /** Resolves when the Pod has been terminated and its process is gone. */
  readonly ended: Promise<void>;
  ready = false;
  terminatedAt = Infinity;

  private readonly termination = new AbortController();
  private readonly startTime = timestamp();
  private readyChangedAt = timestamp();
  private state: object = { waiting: { reason: 'ContainerCreating' } };
  private prepared?: Awaited<ReturnType<typeof prepareContainer>>;
  private process?: Running;

  constructor(
    private readonly sandbox: Sandbox,
    private readonly processes: Processes,
    private readonly onChange: () => void,
  ) {
    const { metadata, spec } = sandbox.pod;
    this.namespace = metadata!.namespace!;
    this.name = metadata!.name!;
    this.labels = metadata!.labels ?? {};
    this.address = sandbox.address;
    this.container = spec!.containers[0];
    this.logFile = join(sandbox.dir, 'log');
    mkdirSync(sandbox.dir, { recursive: true });
    appendFileSync(this.logFile, '');
    this.ended = this.keepRunning();
  }

  get terminating(): boolean {
    return this.termination.signal.aborted;
  }

  get pid(): number | undefined {
    return this.process?.pid;
  }

  get log(): string {
    return readFileSync(this.logFile, 'utf8');
  }

  get status(): V1Pod['status'] & object {
    const { ready, address, container, exitCodes } = this;
    const condition = { status: ready ? 'True' : 'False', lastTransitionTime: this.readyChangedAt };
    const restartCount = Math.max(0, exitCodes.length - (this.process ? 0 : 1));
    return {
      phase: this.process || exitCodes.length > 0 ? 'Running' : 'Pending',
      podIP: address,
      podIPs: [{ ip: address }],
      startTime: this.startTime,
      conditions: ['ContainersReady', 'Ready'].map((type) => ({ type, ...condition })),
      containerStatuses: [
        { name: container.name, image: container.image, imageID: '', ready, restartCount, state: this.state },
      ],
    } as any;
  }

  signal(signal: NodeJS.Signals): void {
    this.process?.signal(signal);
  }

  terminate(graceSeconds: number): void {
    if (!this.terminating) this.signal('SIGTERM');
    this.terminatedAt = Math.min(this.terminatedAt, machineNow());
    this.termination.abort();
    const deadline = setTimeout(() => this.signal('SIGKILL'), graceSeconds * 1000);
    void this.ended.then(() => clearTimeout(deadline));
  }

  private async keepRunning(): Promise<void> {
    for (let quickEnds = 0; !this.terminating; quickEnds++) {
      const startedAt = performance.now();
      try {
        await this.runOnce();
      } catch (error) {
        this.setState({ waiting: { reason: 'CreateContainerError', message: messageOf(error) } });
      }
      if (performance.now() - startedAt > 10_000) quickEnds = 0;
      await systemClock.sleep(Math.min(5000, 250 * 2 ** quickEnds), this.termination.signal);
    }
  }

  private async runOnce(): Promise<void> {
    const { container, sandbox } = this;
    const { containers, initContainers = [] } = sandbox.pod.spec!;
    if (containers.length + initContainers.length > 1) throw new Error('the local cluster runs one container a pod');
    // Kept, as a kubelet restarts a container without the API server.
    const { argv, env } = (this.prepared ??= await prepareContainer(sandbox, container));
    if (this.terminating) return;

    const process = (this.process = this.processes.start(argv, { env, cwd: sandbox.dir, log: this.logFile }));
    this.setState({ running: { startedAt: timestamp() } });
    const run = new AbortController();
    const { readinessProbe, livenessProbe } = container;
    const target = { container, host: this.address };
    if (!readinessProbe) this.setReady(true);
    else void keepProbing(readinessProbe, { ...target, eager: true }, (ready) => this.setReady(ready), run.signal);
    if (livenessProbe) {
      void keepProbing(
        livenessProbe,
        { ...target, eager: false },
        (alive) => alive || process.signal('SIGKILL'),
        run.signal,
      );
    }

    const exitCode = await process.exited;
    run.abort();
    this.process = undefined;
    this.exitCodes.push(exitCode);
    this.exitedAt.set(process.pid, machineNow());
    this.setReady(false);
    this.setState({ terminated: { exitCode, reason: exitCode === 0 ? 'Completed' : 'Error' } });
  }

  private setState(state: object): void {
    this.state = state;
    this.onChange();
  }

  private setReady(ready: boolean): void {
    if (ready === this.ready) return;
    this.ready = ready;
    this.readyChangedAt = timestamp();
    this.onChange();
  }
}
