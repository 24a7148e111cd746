/** Gets this pod a shard, and holds it. step.ts has the rules. */
import type { ControllerState } from '../../api/reports/sidecar';
import { claimName, reservationName } from '../../api/shares/leases';
import { parseMap } from '../../api/shares/map';
import type { KubeClient } from '../../kube/client';
import { type HeldLease, leaseTiming } from '../../kube/election';
import { isConflict, messageOf } from '../../kube/errors';
import { Informer } from '../../kube/informer';
import { type Lease, leases } from '../../kube/resource';
import { type Runnable, listen, runGroup } from '../../runtime/runnable';
import { Notifier, anySignal } from '../../runtime/signals';
import { type Context, warnOnError } from '../context';
import type { Journal, TakenView } from '../journal';
import type { LiveMap } from '../live-map';
import { PodLeases } from './leases';
import { type SeenShard, hasReleaseWorked, isFree, predecessorIn, shardToReserve } from './step';
import { Survey, type Surveyed } from './survey';

export interface ClaimOptions {
  readonly journal: Journal;
  readonly map: LiveMap;
  /** The controller does nothing until it leads, so it may start before the claim. */
  readonly mayStartEarly: boolean;
  readonly annotations: () => Record<string, string>;
  readonly controller: () => ControllerState;
  /** Called once, when the controller may start. */
  readonly onView: (view: TakenView) => void;
  /** The Lease could not be renewed in time, and may come back. */
  readonly onLapse: () => void;
}

const POLL_MS = 1000;

const revisionOf = ({ shard, data }: TakenView): number | undefined => parseMap(data).shards[shard]?.revision;

/** It runs until it is stopped, or until somebody else has taken the shard that it held. */
export class Claim implements Runnable {
  /** What the Leases say of the view. Until the controller may start, a fresh one can replace it. */
  view: { readonly map: string; readonly revision: number } | undefined;
  /** Set while this pod may lead and write. */
  held: HeldLease | undefined;
  /**
   * In a follower: `Asked` once it has asked its predecessor to turn unready, and `Granted` once the predecessor has.
   */
  takeOver: 'Asked' | 'Granted' | undefined;
  private shard: string | undefined;
  private isViewFixed = false;
  private reservation: HeldLease | undefined;
  private readonly client: KubeClient;
  private readonly leases: PodLeases;
  private readonly survey: Survey;
  private readonly changes = new Notifier();
  private readonly claimed = new AbortController();

  constructor(
    private readonly context: Context,
    private readonly options: ClaimOptions,
  ) {
    const { renewDeadlineMs } = leaseTiming(context.settings.leaseDurationSeconds);
    this.client = context.client.scoped({ timeoutMs: renewDeadlineMs / 3 });
    this.leases = new PodLeases(context, this.client, options.annotations);
    this.survey = new Survey(context);
  }

  async run(stop: AbortSignal): Promise<void> {
    const { earlier } = this.options.journal;
    const [view] = earlier.flatMap((entry) => ('view' in entry ? entry.view : []));
    if (view) this.useView(view);
    const hasClaimed = earlier.some((entry) => 'hasClaimed' in entry);
    let held = hasClaimed ? await this.regain(stop) : undefined;
    if (hasClaimed && !held) return;
    // Set only after the Lease is held, so that none of the controller's writes is refused in between.
    this.held = held;
    if (view) this.fix(view);

    while (!held && !stop.aborted) held = await this.waitForShard(await this.reserve(stop), stop);
    while (held) {
      this.held = held;
      await held.run(stop);
      if (stop.aborted) return;
      this.context.log.warn({ error: messageOf(held.signal.reason) }, 'refusing writes until the Lease is back');
      this.options.onLapse();
      held = await this.regain(stop);
    }
  }

  /** Resolves at once, unless this pod has asked its predecessor to go and has yet to claim the shard. */
  async whenTakenOver(mostMs: number): Promise<void> {
    if (this.takeOver) await this.context.clock.sleep(mostMs, this.claimed.signal);
  }

  /** Sends the report now, and not with the next renewal. */
  publish(): void {
    const lease = this.held ?? this.reservation;
    if (lease?.isHeld()) lease.renew().catch(() => undefined);
  }

  /** Call it only when the controller has stopped, and its writes have ended. */
  async release(): Promise<void> {
    const { shard } = this;
    if (shard === undefined) return;
    await Promise.all([claimName(shard), reservationName(shard)].map((name) => this.leases.release(name)));
  }

  private async reserve(stop: AbortSignal): Promise<string | undefined> {
    const { workload, podName } = this.context.settings;
    const only = this.isViewFixed ? this.shard : workload?.kind === 'StatefulSet' ? podName : undefined;
    return this.poll(stop, async ({ shards, us, leases: stored }) => {
      const chosen = shardToReserve(only === undefined ? shards : shards.filter(({ name }) => name === only), us);
      if (!chosen) return undefined;
      const name = reservationName(chosen.name);
      this.shard = chosen.name;
      this.reservation = await this.leases.take(name, stored.get(name));
      return chosen.name;
    });
  }

  /** Resolves with nothing if the reservation ends first. */
  private async waitForShard(name: string | undefined, stop: AbortSignal): Promise<HeldLease | undefined> {
    const { reservation, context } = this;
    if (name === undefined || !reservation) return undefined;
    let held: HeldLease | undefined;
    await runGroup([stop, reservation.signal], async ({ signal, start }) => {
      const claimLease = watchLease(context, claimName(name));
      start(
        reservation,
        claimLease,
        listen(claimLease.events, 'change', (_, now, before) => {
          if (now?.spec?.holderIdentity !== before?.spec?.holderIdentity) this.changes.notify();
        }),
      );
      await this.poll(signal, async (seen) => {
        const shard = seen.shards.find((one) => one.name === name);
        if (!shard) return 'Retired';
        if (!isFree(shard) && !predecessorIn(shard, seen.us) && this.isHeldForGood(shard)) return 'Taken';
        held = await this.tryToClaim(shard, seen);
        return held;
      });
    });
    this.reservation = undefined;
    if (held) context.log.info({ shard: name }, 'holding the shard');
    // The release is not awaited, as the controller may be waiting for this claim.
    if (held) void reservation.release();
    else if (!stop.aborted) await reservation.release();
    return held;
  }

  /** Another pod claimed it between our survey and our reservation. */
  private isHeldForGood({ claim }: SeenShard): boolean {
    return !this.isViewFixed && claim?.pod?.isEnding === false && claim.report?.controller !== 'Unresponsive';
  }

  private async tryToClaim(shard: SeenShard, seen: Surveyed): Promise<HeldLease | undefined> {
    const { map, journal, mayStartEarly, controller } = this.options;
    const name = claimName(shard.name);
    let fresh: TakenView | undefined;
    if (!this.isViewFixed && (mayStartEarly || isFree(shard))) {
      fresh = { shard: shard.name, ...(await map.read(this.client)) };
      if (revisionOf(fresh) === undefined) return undefined;
      this.useView(fresh);
      if (mayStartEarly) this.fix(fresh);
    }
    const isCurrent = fresh !== undefined || map.isCurrent(shard.name, this.view);
    if (!isFree(shard) || !isCurrent || (controller() === 'Crashing' && seen.us.follows)) {
      if (shard.claim?.isUs) await this.leases.release(name);
      this.follow(shard, seen, isCurrent);
      return undefined;
    }

    // The sharder writes the map and then reads the Leases. This pod writes the Lease and then reads the map, so one of
    // the two sees the other's write.
    const held = await this.leases.take(name, seen.leases.get(name));
    const stored = { shard: shard.name, ...(await map.read(this.client)) };
    if (stored.uid !== this.view?.map || revisionOf(stored) !== this.view.revision) {
      await held.release();
      return undefined;
    }
    this.held = held;
    if (fresh && !mayStartEarly) this.fix(fresh);
    journal.append({ hasClaimed: true });
    this.claimed.abort();
    return held;
  }

  private follow(shard: SeenShard, { shards, us }: Surveyed, isCurrent: boolean): void {
    const predecessor = predecessorIn(shard, us);
    const before = this.takeOver;
    const others = shards.filter((other) => other !== shard);
    if (!isCurrent || this.options.controller() !== 'StandingBy') this.takeOver = undefined;
    else if (before === undefined && predecessor && hasReleaseWorked(others, us)) this.takeOver = 'Asked';
    if (this.takeOver === 'Asked' && predecessor?.isReady !== true) this.takeOver = 'Granted';
    if (this.takeOver !== before) this.publish();
  }

  private useView(view: TakenView): void {
    this.shard = view.shard;
    this.view = { map: view.uid, revision: revisionOf(view) ?? 0 };
  }

  private fix(view: TakenView): void {
    this.isViewFixed = true;
    this.options.journal.append({ view });
    this.options.onView(view);
  }

  /**
   * Takes a lapsed Lease back if it still names this pod, as then nobody has acted on the lapse. A deleted Lease may
   * have named another pod meanwhile.
   */
  private async regain(stop: AbortSignal): Promise<HeldLease | undefined> {
    const name = claimName(this.shard ?? '');
    const outcome = await this.retry(stop, async () => {
      const lease = await this.leases.read(name);
      return this.leases.isOurs(lease) ? this.leases.take(name, lease) : 'Taken';
    });
    return outcome === 'Taken' ? undefined : outcome;
  }

  private poll<T>(stop: AbortSignal, attempt: (seen: Surveyed) => Promise<T | undefined>): Promise<T | undefined> {
    const client = this.client.scoped({ signal: stop });
    return this.retry(stop, async () => {
      const { current } = this.options.map;
      return current && attempt(await this.survey.read(client, current));
    });
  }

  private async retry<T>(stop: AbortSignal, attempt: () => Promise<T | undefined>): Promise<T | undefined> {
    const { clock } = this.context;
    while (!stop.aborted) {
      const pause = new AbortController();
      const signal = anySignal(stop, pause.signal);
      const changed = [this.changes.next(signal), this.options.map.changes.next(signal)];
      try {
        const outcome = await attempt();
        if (outcome !== undefined) return outcome;
        await Promise.race([...changed, clock.sleep(POLL_MS, signal)]);
      } catch (error) {
        if (!isConflict(error) && !signal.aborted) warnOnError(this.context, 'cannot claim a shard')(error);
        await clock.sleep((POLL_MS / 2) * clock.random(), signal);
      } finally {
        pause.abort();
      }
    }
    return undefined;
  }
}

export function watchLease(context: Context, name: string): Informer<Lease> {
  return new Informer(context.client, leases, {
    clock: context.clock,
    namespace: context.settings.namespace,
    fieldSelector: `metadata.name=${name}`,
    onError: warnOnError(context, 'the watch of a Lease failed', { name }),
  });
}
