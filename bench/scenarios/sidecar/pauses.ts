/** How long a tenant waits for a controller that elects a leader: in a new namespace, and in a rollout. */
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { counted } from '../../../src/cli/terminal';
import { namespaces, secrets } from '../../../src/kube/resource';
import { machineNow } from '../../../test/support/clock';
import { eventually } from '../../../test/support/eventually';
import { restart } from '../../../test/support/stack';
import { percentile } from '../../../test/support/statistics';
import { populate, teams } from '../../rig/populate';
import { Rig, TIMEOUT_MS } from '../../rig/rig';
import { pausesDuring } from '../../rig/sidecar/pauses';
import { allShown, installWatchers, shownTo, sidecarsAtRest, watchersOf } from '../../rig/sidecar/watchers';
import { type Contender, atMost, count, figure, scenario } from '../../scenario';
import type { Size } from '../../sizes';

type PausesSize = Size['sidecar']['pauses'];

const ELECTING = 'electing watchers';
/** So that the control plane has finished with one namespace before the next. */
const BETWEEN_NAMESPACES_MS = 100;

class ElectingWatchers {
  static of(contender: Contender, size: PausesSize): Promise<ElectingWatchers> {
    return Rig.kept(contender, async (rig) => {
      await populate(rig.client, size);
      const options = { replicas: size.shards, elects: true, coversAll: true, settleSeconds: 1 };
      await installWatchers(rig, { ...options, watch: ['secrets', 'configmaps'] });
      const watchers = new ElectingWatchers(rig, size);
      await watchers.atWork();
      return watchers;
    });
  }

  /** How many namespaces have been added, each with one object. */
  private added = 0;

  private constructor(
    readonly rig: Rig,
    private readonly size: PausesSize,
  ) {}

  async addNamespace(): Promise<string> {
    const name = `team-new-${this.added++}`;
    await this.rig.client.create(namespaces, { metadata: { name } });
    await this.rig.client.create(secrets, { metadata: { namespace: name, name: 'first' } });
    return name;
  }

  /** Waits until each leads and has its objects, and resolves with what they have been shown. */
  async atWork() {
    const { rig, size } = this;
    if (rig.contender !== 'bare') await sidecarsAtRest(rig, size.shards, teams(size.namespaces));
    await allShown(rig, size.objects + this.added);
    return eventually(async () => {
      const shown = await Promise.all(watchersOf(rig).map(shownTo));
      for (const { workingSince } of shown) assert.ok(workingSince, 'a controller does not lead');
      return shown;
    }, TIMEOUT_MS);
  }
}

export const newNamespace = ({ noisyRounds, sidecar: { pauses: size } }: Size) =>
  scenario({
    title: `Sidecar ring: a new namespace, with ${counted(size.shards, 'shard')} (bare: one unsharded controller)`,
    contenders: ['ours', 'bare'],
    rounds: noisyRounds,
    keeps: ELECTING,
    figures: {
      p50: figure('from its creation until a controller has its first object, p50', 'ms', atMost(1.2, 'bare')),
    },
    async measure(contender) {
      const watchers = await ElectingWatchers.of(contender, size);
      const createdAt = new Map<string, number>();
      while (createdAt.size < size.newNamespaces) {
        const now = machineNow();
        createdAt.set(await watchers.addNamespace(), now);
        await sleep(BETWEEN_NAMESPACES_MS);
      }
      const shownAt = new Map((await watchers.atWork()).flatMap(({ lastAddedIn }) => Object.entries(lastAddedIn)));
      const waits = [...createdAt].map(([name, at]) => shownAt.get(name)! - at);
      return { p50: percentile(waits, 50) };
    },
  });

export const rollout = ({ sidecar: { pauses: size } }: Size) =>
  scenario({
    title: `Sidecar ring: rollouts of ${counted(size.shards, 'shard')} with followers and ${count(size.objects)} objects (bare: one unsharded controller)`,
    contenders: ['ours', 'bare'],
    keeps: ELECTING,
    figures: {
      p50: figure("a tenant's pause, p50", 's'),
      p99: figure("a tenant's pause, p99", 's', atMost(1, 'bare')),
    },
    async measure(contender) {
      const watchers = await ElectingWatchers.of(contender, size);
      const { seconds } = await pausesDuring(watchers.rig, teams(size.namespaces), async () => {
        for (let done = 0; done < size.rollouts; done++) {
          await restart(watchers.rig.cluster);
          await watchers.atWork();
        }
      });
      return { p50: percentile(seconds, 50), p99: percentile(seconds, 99) };
    },
  });
