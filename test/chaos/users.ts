import { setTimeout as sleep } from 'node:timers/promises';
import { createHash } from 'node:crypto';
import { drainLabel, shardLabel } from '../../src/api/labels';
import { apps } from '../../src/example/app';
import { hasCode, messageOf } from '../../src/kube/errors';
import { type ObjectRef, configMaps, keyOf } from '../../src/kube/resource';
import type { LocalCluster } from '../cluster/cluster';
import type { Random } from '../support/random';
import { RING } from '../support/paas';

const USERS = 3;
const THINK_MS = 200;
const APPS_A_USER = 30;

/** Creates, updates and deletes Apps without a pause, and knows which must exist. */
export class Users {
  /** Requests that failed although the API server was up. */
  readonly refusals: string[] = [];
  readonly done = { create: 0, update: 0, replace: 0, delete: 0 };
  /** While this is set, failures are expected. */
  outage = false;
  /** Copied and dropped labels are harmless only while the webhook answers. */
  private makesLabelMistakes = true;
  private readonly owned: ObjectRef[][] = [];
  private readonly inFlight = new Set<Promise<unknown>>();
  private readonly working: Promise<unknown>;
  private stopped = false;
  private names = 0;

  constructor(
    private readonly cluster: LocalCluster,
    private readonly namespaces: string[],
    private readonly random: Random,
    private readonly load: number,
  ) {
    this.working = Promise.all(Array.from({ length: USERS }, () => this.work()));
  }

  /** Runs a fault that may interrupt the webhook. */
  async withoutLabelMistakes(fault: () => Promise<void>): Promise<void> {
    this.makesLabelMistakes = false;
    await Promise.all(this.inFlight);
    await fault();
    this.makesLabelMistakes = true;
  }

  async stop(): Promise<void> {
    this.stopped = true;
    await this.working;
  }

  /** The Apps that are gone, or whose last change has not reached their ConfigMap. */
  async lost(): Promise<string[]> {
    const byKey = async (resource: any) =>
      new Map((await this.cluster.client.list<any>(resource)).map((object) => [keyOf(object.metadata), object]));
    const [stored, leaves] = await Promise.all([byKey(apps), byKey(configMaps)]);
    return this.owned
      .flat()
      .map(keyOf)
      .filter(
        (key) =>
          leaves.get(key)?.data.checksum !==
          createHash('sha256')
            .update(`${stored.get(key)?.spec.greeting}`)
            .digest('hex'),
      );
  }

  private async work(): Promise<void> {
    const mine: ObjectRef[] = [];
    this.owned.push(mine);
    while (!this.stopped && !this.cluster.signal.aborted) {
      const acting = this.act(mine);
      this.inFlight.add(acting);
      await acting;
      this.inFlight.delete(acting);
      await sleep(this.random.between(0, 2 * THINK_MS) / this.load);
    }
  }

  private act(mine: ObjectRef[]): Promise<void> {
    const { random } = this;
    const { client } = this.cluster;
    const makesLabelMistakes = this.makesLabelMistakes && random.chance(0.3);
    const spec = { greeting: `${random.next()}` };

    if (!random.chance(mine.length / APPS_A_USER)) {
      const ref = { namespace: random.pick(this.namespaces), name: `made-${this.names++}` };
      const other = random.pick(this.cluster.allPods).name;
      const labels = makesLabelMistakes ? { [shardLabel(RING)]: other, [drainLabel(RING)]: 'true' } : undefined;
      mine.push(ref);
      return this.retryThroughOutage('create', () => client.create(apps, { metadata: { ...ref, labels }, spec }));
    }
    const ref = random.pick(mine);
    if (random.chance(0.3)) {
      mine.splice(mine.indexOf(ref), 1);
      return this.retryThroughOutage('delete', () => client.delete(apps, ref));
    }
    if (!makesLabelMistakes) return this.retryThroughOutage('update', () => client.patch(apps, ref, { spec }));
    return this.retryThroughOutage('replace', async () => {
      const { resourceVersion } = (await client.get(apps, ref)).metadata;
      const copy = { metadata: { ...ref, resourceVersion }, spec };
      await client.replace(apps, copy).catch((error) => hasCode(error, 409) || Promise.reject(error));
    });
  }

  /** Repeats a request through an outage. One that was cut off may have been carried out all the same. */
  private async retryThroughOutage(verb: keyof Users['done'], request: () => Promise<unknown>): Promise<void> {
    for (let repeated = false; !this.cluster.signal.aborted; repeated = true) {
      const startedInOutage = this.outage;
      try {
        await request();
        break;
      } catch (error) {
        if (repeated && hasCode(error, verb === 'create' ? 409 : 404) && error.reason) break;
        if (!startedInOutage && !this.outage) return void this.refusals.push(`${verb}: ${messageOf(error)}`);
        await sleep(THINK_MS);
      }
    }
    this.done[verb]++;
  }
}
