import { EventEmitter, once } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import type { StoredRing } from '../../api/ring/schema';
import { Informer } from '../../kube/informer';
import { WorkQueue } from '../../runtime/queue';
import { type Group, type Runnable, listen, runAll, runGroup } from '../../runtime/runnable';
import { type Context, warnOnError } from '../context';
import { type ServedRing, controllerRings, lookUpRing } from './served-ring';

const RECHECK_MS = 3000;

type Version = { readonly uid: string; readonly generation: number } | undefined;

const isSameSpec = (a: Version, b: Version): boolean => a?.uid === b?.uid && a?.generation === b?.generation;

/** Which rings exist. Every replica has one. */
export class RingCatalog implements Runnable {
  /** A ring has appeared, changed or gone. A change of its status does not count. */
  readonly events = new EventEmitter<{ change: [name: string] }>();
  private readonly rings = new Map<string, ServedRing>();
  private readonly informer: Informer<StoredRing>;
  private readonly queue: WorkQueue;

  constructor(private readonly context: Context) {
    const { client, clock } = context;
    const onError = warnOnError(context, 'the watch of ControllerRings failed');
    this.informer = new Informer(client, controllerRings, { clock, onError });
    this.queue = new WorkQueue({
      clock,
      concurrency: 8,
      backoff: { initialMs: 200, maxMs: RECHECK_MS },
      process: (name) => this.reconcile(name),
      onError: (ring, error) => warnOnError(context, 'cannot read the ring', { ring })(error),
    });
  }

  run(signal: AbortSignal): Promise<void> {
    const enqueueChanges = listen(this.informer.events, 'change', (name, current, previous) => {
      if (!isSameSpec(current?.metadata, previous?.metadata)) this.queue.add(name);
    });
    return runAll(signal, [enqueueChanges, this.informer, this.queue]);
  }

  /** Resolves once every ring has been looked up. */
  async whenSynced(signal: AbortSignal): Promise<void> {
    await this.informer.whenSynced(signal);
    await this.queue.idle();
  }

  names(): Iterable<string> {
    return this.rings.keys();
  }

  get(name: string): ServedRing | undefined {
    return this.rings.get(name);
  }

  stored(name: string): StoredRing | undefined {
    return this.informer.get(name);
  }

  /** Only those need the webhook and its certificate. */
  get hasLabelRing(): boolean {
    return [...this.rings.values()].some(({ spec, fault }) => !spec.sidecar && fault?.reason !== 'InvalidSpec');
  }

  /** Runs `main` as a group from the first label ring until the last has gone, each time. */
  whileLabelRingExists(main: (group: Group) => Promise<void>): Runnable {
    const until = async (exists: boolean, signal: AbortSignal) => {
      while (this.hasLabelRing !== exists) await once(this.events as EventEmitter, 'change', { signal });
    };
    return {
      run: async (signal) => {
        while (!signal.aborted) {
          await until(true, signal);
          await runGroup([signal], (group) => {
            group.start({ run: () => main(group) });
            return until(false, group.signal);
          });
        }
      },
    };
  }

  /** Looks the ring's resources up again: a CRD may have gone, or dropped a version. */
  recheck(name: string): void {
    this.queue.add(name);
  }

  private async reconcile(name: string): Promise<number | undefined> {
    const stored = this.informer.get(name);
    const known = this.rings.get(name);
    const ring = stored && (await lookUpRing(this.context, stored));
    // One failed discovery request is no reason to stop a ring that works.
    if (isSameSpec(ring, known) && !known?.fault && ring?.fault?.reason === 'DiscoveryFailed') return RECHECK_MS;

    if (!isDeepStrictEqual(ring, known)) {
      if (ring) this.rings.set(name, ring);
      else this.rings.delete(name);
      this.events.emit('change', name);
    }
    return ring?.fault && ring.fault.reason !== 'InvalidSpec' ? RECHECK_MS : undefined;
  }
}
