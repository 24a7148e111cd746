import { SIDECAR_RING } from '../../../src/api/shares/leases';
import type { Entry } from '../../../src/sidecar/journal';
import { LEASE_NAMESPACE, RING } from '../names';
import { Controller } from './controller';
import { Original } from './original';
import { CONTAINER, Proxy } from './proxy';
import type { Release, Workload } from './workload';
import type { SidecarWorld } from './world';

const GRACE_PERIOD_MS = 45_000;
const PROBE_MS = 1000;
/** Longer than a write takes to be stored, so that a controller finds all that it made before it crashed. */
const FIRST_RESTART_MS = 3000;
/** After this long without a word from its kubelet, a node's pods are marked unready. */
const NODE_GRACE_MS = 40_000;

const backOffMs = (restarts: number) => (restarts === 0 ? FIRST_RESTART_MS : Math.min(300_000, 5000 * 2 ** restarts));

/** A member's pod as a kubelet runs it: the sidecar starts first and stops last, and either is restarted alone. */
export class Pod {
  readonly name: string;
  readonly uid: string;
  /** The file that outlasts a restart of the sidecar. */
  readonly journal: Entry[] = [];
  proxy?: Proxy;
  controller?: Controller;
  original?: Original;
  /** As the API server has these three. */
  isTerminating = false;
  isPending = true;
  readySince = Infinity;
  /** Until then, its containers cannot reach the API server. */
  cutOffUntil = 0;
  /** Until then, its kubelet neither reports nor learns of a deletion. */
  private kubeletAwayUntil = 0;
  private restarts = 0;
  private finishedAt: string | undefined;
  private isStopping = false;
  private isOver = false;
  private reported = '';

  constructor(
    private readonly world: SidecarWorld,
    readonly workload: Workload,
    readonly release: Release,
    metadata: object,
  ) {
    const { store, clock, random, settings } = world;
    const annotations = release.isOriginal ? {} : { [SIDECAR_RING]: RING };
    const pod = { metadata: { ...metadata, namespace: LEASE_NAMESPACE, annotations }, status: { phase: 'Pending' } };
    ({ name: this.name, uid: this.uid } = store.create('pods', pod).metadata);
    world.running.add(this);
    const pendingMs = Math.max(0, world.unschedulableUntil - clock.now());
    clock.after(pendingMs + random.between(300, settings.startMs), () => this.start());
  }

  get isReady(): boolean {
    return !this.isTerminating && this.readySince < Infinity;
  }

  get isAvailable(): boolean {
    return this.isReady && this.world.clock.now() - this.readySince >= this.world.settings.minReadyMs;
  }

  /** A deletion with a grace period. */
  terminate(): void {
    if (this.isTerminating) return;
    this.isTerminating = true;
    this.patch({ metadata: { deletionTimestamp: this.world.clock.date().toISOString() } });
    this.onKubelet(() => this.stop());
  }

  /** As `kubectl delete --force`: the object goes at once, and the containers only when the kubelet notices. */
  forceDelete(): void {
    this.terminate();
    this.remove();
  }

  loseKubeletFor(ms: number): void {
    const { clock } = this.world;
    this.kubeletAwayUntil = Math.max(this.kubeletAwayUntil, clock.now() + ms);
    if (ms > NODE_GRACE_MS) clock.after(NODE_GRACE_MS, () => this.report({}, false));
  }

  /** Both processes end without a word, and the pod's object is deleted with its node. */
  loseNode(forMs: number): void {
    this.killAll();
    this.loseKubeletFor(forMs);
    this.onKubelet(() => this.remove());
  }

  endController(): void {
    if (!this.controller?.process.isAlive) return;
    this.world.log?.(`the controller of ${this.name} ends`);
    this.controller.process.isAlive = false;
    this.finishedAt = this.world.clock.date().toISOString().replace(/\.\d+/, '');
    this.proxy!.disconnect();
    if (this.isStopping) return this.stopSidecar();
    this.world.clock.after(backOffMs(this.restarts), () => {
      this.restarts++;
      this.startController();
    });
  }

  killSidecar(): void {
    this.proxy!.kill();
    this.world.clock.after(this.world.random.between(100, FIRST_RESTART_MS), () => this.startSidecar());
  }

  end(): void {
    this.killAll();
    this.onKubelet(() => this.remove());
  }

  private start(): void {
    if (this.isOver || this.isStopping) return;
    if (this.release.isOriginal) this.original = new Original(this.world);
    else this.startSidecar();
    this.probe();
  }

  private probe(): void {
    if (this.isOver) return;
    const { clock } = this.world;
    clock.after(PROBE_MS, () => this.probe());
    const { proxy, original } = this;
    const answers = !!proxy?.process.isAlive && proxy.process.frozenUntil <= clock.now();
    if (!this.controller && answers && proxy.view) this.startController();
    const { controller } = this;
    if (clock.now() < this.kubeletAwayUntil || this.world.network.isDown || !(controller ?? original)) return;

    const isRunning = !controller || controller.process.isAlive;
    const container = {
      name: CONTAINER,
      ready: isRunning,
      restartCount: this.restarts,
      state: isRunning ? { running: {} } : { terminated: { finishedAt: this.finishedAt } },
    };
    this.isPending = false;
    const isReady = isRunning && (!!original || (answers && proxy.sidecar.isReady));
    if (isReady && !this.isReady && this.restarts === 0) this.world.auditor.onReady(this);
    this.report({ phase: 'Running', containerStatuses: [container] }, isReady);
  }

  private report(fields: object, isReady: boolean): void {
    const status = { ...fields, conditions: [{ type: 'Ready', status: isReady ? 'True' : 'False' }] };
    const text = JSON.stringify(status);
    if (text === this.reported) return;
    this.reported = text;
    this.readySince = isReady ? Math.min(this.readySince, this.world.clock.now()) : Infinity;
    this.patch({ status });
  }

  private stop(): void {
    const { clock, random } = this.world;
    const { controller, original } = this;
    this.isStopping = true;
    clock.after(GRACE_PERIOD_MS, () => this.end());
    const exitMs = random.between(1, random.pick([50, 50, 3000]));
    if (original) clock.after(exitMs, () => void original.stop().then(() => this.end()));
    else if (controller?.process.isAlive) controller.process.after(exitMs, () => this.endController());
    else this.stopSidecar();
  }

  private stopSidecar(): void {
    if (this.proxy?.process.isAlive) this.proxy.terminate();
    else this.end();
  }

  private startSidecar(): void {
    if (this.isOver || this.isStopping) return;
    this.proxy = new Proxy(this.world, this);
    this.proxy.start();
  }

  private startController(): void {
    if (this.isOver || this.isStopping) return;
    this.controller = new Controller(this.world, this);
    this.controller.start();
  }

  private killAll(): void {
    this.isOver = true;
    this.world.running.delete(this);
    for (const part of [this.controller, this.proxy, this.original]) if (part) part.process.isAlive = false;
  }

  private onKubelet(action: () => void): void {
    const { clock, network } = this.world;
    const awayMs = Math.max(this.kubeletAwayUntil, network.downUntil) - clock.now();
    clock.after(Math.max(0, awayMs) + network.latencyMs(), action);
  }

  private patch(change: object): void {
    if (this.workload.pods.includes(this)) this.world.store.patch('pods', this.ref, change);
  }

  private remove(): void {
    const { pods } = this.workload;
    if (!pods.includes(this)) return;
    this.isTerminating = true;
    pods.splice(pods.indexOf(this), 1);
    this.world.store.delete('pods', this.ref);
  }

  private get ref() {
    return { namespace: LEASE_NAMESPACE, name: this.name };
  }
}
