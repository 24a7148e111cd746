import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../../src/kube/errors';
import { numbered } from '../../support/paas';
import { Random } from '../../support/random';
import type { Tenants } from '../../support/tenants';

export const STEADY = numbered('team', 18);
/** These are created and deleted again and again, under the same names. */
export const TRANSIENT = numbered('preview', 2);

const DEPLOYMENTS = ['web', 'worker', 'batch'];
const MOST_REPLICAS = 12;
const LONGEST_THINK_MS = 4000;

/** One for each namespace. It creates, scales and deletes Deployments, and waits for each change before the next. */
export class Users {
  /** Changes that were never carried out. */
  readonly failures: string[] = [];
  readonly done = { scale: 0, 'delete Deployment': 0, 'delete Namespace': 0 };
  /** When the controllers' watches are sure to be back after a fault, in milliseconds since 1970. */
  watchesBackBy = 0;
  private readonly working: Promise<unknown>;
  private stopped = false;

  constructor(
    private readonly tenants: Tenants,
    random: Random,
    private readonly signal: AbortSignal,
    private readonly load: number,
  ) {
    const users = [...STEADY, ...TRANSIENT].map((namespace) =>
      this.work(namespace, new Random(random.between(0, 2 ** 30))).catch((error: unknown) =>
        this.failures.push(messageOf(error)),
      ),
    );
    this.working = Promise.all(users);
  }

  async stop(): Promise<void> {
    this.stopped = true;
    await this.working;
  }

  private async work(namespace: string, random: Random): Promise<void> {
    const { tenants, done } = this;
    while (!this.stopped && !this.signal.aborted) {
      const name = random.pick(DEPLOYMENTS);
      if (TRANSIENT.includes(namespace) && random.chance(0.2)) {
        await this.recreate(namespace, random);
      } else if (tenants.replicasIn(namespace).has(name) && random.chance(0.1)) {
        await tenants.deleteDeployment(namespace, name);
        done['delete Deployment']++;
      } else {
        const now = tenants.replicasIn(namespace).get(name) ?? random.between(0, MOST_REPLICAS);
        await tenants.scale(namespace, name, Math.abs(now + (now < MOST_REPLICAS ? random.pick([-2, -1, 1, 2]) : -2)));
        done.scale++;
      }
      await sleep(random.between(0, LONGEST_THINK_MS) / this.load);
    }
  }

  /** Ends when the new namespace is served. */
  private async recreate(namespace: string, random: Random): Promise<void> {
    await this.tenants.deleteNamespace(namespace);
    // Even unsharded, a controller that has not heard of the deletion would fill the new namespace from its old cache.
    while (Date.now() < this.watchesBackBy && !this.signal.aborted) await sleep(100);
    await this.tenants.createNamespace(namespace);
    await this.tenants.scale(namespace, DEPLOYMENTS[0], random.between(1, MOST_REPLICAS));
    this.done['delete Namespace']++;
  }
}
