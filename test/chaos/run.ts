import assert from 'node:assert/strict';
import { configMaps } from '../../src/kube/resource';
import type { LocalCluster } from '../cluster/cluster';
import { machineNow } from '../support/clock';
import { eventually } from '../support/eventually';
import {
  CHAIN,
  chainsAtRest,
  converged,
  createApps,
  createNamespaces,
  numbered,
  placements,
  shardOf,
} from '../support/paas';
import { Random } from '../support/random';
import { allReconciles, recordsOf } from '../support/records';
import { UNSEEN_USER, podNamed } from '../support/stack';
import { workAfterResume, namespaceOverlaps, objectOverlaps, unsafeMoves, healthyShardsDeclaredDead } from './audit';
import { FAULTS, LARGE, NEIGHBOUR_FAULTS, NOISY, SHARD_FAULTS } from './faults';
import { describeTimes, failoverDelays, handoverPauses, labellingDelays, unservedSpells } from './figures';
import { type Change, recordHistory } from './history';
import { Users } from './users';

const SMALL = numbered('team', 32);
const WELL_BEHAVED = [LARGE, ...SMALL];
const ALL = [...WELL_BEHAVED, ...NOISY];
/** A neighbour's webhook holds each write for 10 s, and a move has four in a row. So to wait for it would show. */
const LONGEST_UNSERVED_MS = 30_000;

interface Episode {
  readonly fault: string;
  readonly from: number;
  until: number;
  readonly disrupted: Set<string>;
}

/** Faults under steady load, on a cluster that runs a recording controller and has UNSEEN_USER as an admin. */
export class Chaos {
  /** @param load - the part of their usual rate at which users make changes */
  static async start(cluster: LocalCluster, seed: number, { largeApps = 100, load = 1 } = {}): Promise<Chaos> {
    await createNamespaces(cluster, ALL);
    await createApps(cluster, [...SMALL, ...NOISY]);
    await createApps(cluster, [LARGE], numbered('app', largeApps));
    await chainsAtRest(cluster, ALL);
    await converged(cluster, ALL);
    return new Chaos(cluster, new Random(seed), await recordHistory(cluster), CHAIN.length * largeApps, load);
  }

  readonly faults = Object.keys(FAULTS);
  private readonly episodes: Episode[] = [];
  private readonly users: Users;
  private readonly unseen;

  private constructor(
    private readonly cluster: LocalCluster,
    readonly random: Random,
    private readonly history: Change[],
    private readonly largeObjects: number,
    load: number,
  ) {
    this.users = new Users(cluster, SMALL, new Random(random.between(0, 2 ** 30)), load);
    this.unseen = cluster.clientOf(UNSEEN_USER);
  }

  /** Resolves when the ring has recovered. */
  async inject(fault: string): Promise<void> {
    const { cluster, random, history, users } = this;
    const episode = { fault, from: machineNow(), until: Infinity, disrupted: new Set<string>() };
    this.episodes.push(episode);
    const context = {
      cluster,
      random,
      history,
      users,
      disrupted: episode.disrupted,
      converged: () => converged(cluster, ALL),
      othersServed: () => eventually(() => placements(cluster, WELL_BEHAVED)),
    };
    await FAULTS[fault](context);
    await context.converged();
    await this.missTheWebhook();
    episode.until = machineNow();
  }

  /** Stops the load. Resolves with each promise, and the ways in which it was broken. */
  async verdict(): Promise<Record<string, string[]>> {
    const { cluster, history, users } = this;
    await users.stop();
    const unfinished = await eventually(async () => {
      await chainsAtRest(cluster, ALL, 0);
      assert.deepEqual(await users.lost(), []);
      return [];
    }).catch((error) => [error.message]);

    const reconciles = allReconciles(cluster);
    const wasDisrupted = (shard: string, at: number) =>
      at > podNamed(cluster, shard).terminatedAt || this.episodeAt(at)?.disrupted.has(shard) === true;
    return {
      'no overlap on an object': objectOverlaps(reconciles),
      'no overlap in a namespace': namespaceOverlaps(reconciles),
      'no label taken without a drain or the Lease': unsafeMoves(history, ['App', 'Secret']),
      'no object lost or left stray': unfinished,
      'no namespace kept waiting by a neighbour': this.spellsDuring(NEIGHBOUR_FAULTS)
        .filter(({ ms }) => ms > LONGEST_UNSERVED_MS)
        .map(({ namespace, ms }) => `an App of ${namespace} went unserved for ${ms.toFixed()} ms`),
      'no request refused': users.refusals,
      'no healthy shard declared dead': healthyShardsDeclaredDead(history, wasDisrupted),
      'nothing begun by a shard that was frozen past its Lease': workAfterResume(cluster.allPods.flatMap(recordsOf)),
    };
  }

  /** What happened, and how fast. */
  summary(): string {
    const { history } = this;
    const reconciles = allReconciles(this.cluster);
    const sharderWasUp = ({ seenAt }: Change) => (this.episodeAt(seenAt)?.fault ?? '') in SHARD_FAULTS;
    const unserved = (faults: object) => this.spellsDuring(faults).map(({ ms }) => ms);
    const figures = {
      'an App goes unserved in a move': unserved(SHARD_FAULTS),
      'and beside a bad neighbour': unserved(NEIGHBOUR_FAULTS),
      'an object that missed the webhook is labelled': labellingDelays(history, ({ name }) =>
        name.startsWith('missed'),
      ),
      "a released shard's first namespace runs elsewhere": failoverDelays(history, reconciles, sharderWasUp),
      [`a handover pauses ${this.largeObjects} objects`]: handoverPauses(
        history,
        (move) => move.namespace === LARGE && sharderWasUp(move),
      ),
    };
    const moves = history.filter(
      ({ kind, shard, previous }) => kind === 'Namespace' && previous && previous.shard !== shard,
    );
    const requests = Object.entries(this.users.done).map(([verb, count]) => `${count} ${verb}s`);
    return [
      `${this.episodes.length} faults, ${moves.length} moves, ${reconciles.length} reconciles; ${requests.join(', ')}`,
      ...Object.entries(figures).map(([what, times]) => describeTimes(what, times)),
    ].join('\n');
  }

  private spellsDuring(faults: object) {
    return unservedSpells(this.history).filter(
      ({ namespace, from }) => WELL_BEHAVED.includes(namespace) && (this.episodeAt(from)?.fault ?? '') in faults,
    );
  }

  private episodeAt(moment: number): Episode | undefined {
    return this.episodes.find(({ from, until }) => from <= moment && moment <= until);
  }

  private async missTheWebhook(): Promise<void> {
    const draft = { metadata: { namespace: this.random.pick(SMALL), generateName: 'missed-' } };
    const { metadata } = await this.unseen.create(configMaps, draft);
    await eventually(async () => assert.ok(shardOf(await this.unseen.get(configMaps, metadata)), 'a stray was left'));
  }
}
