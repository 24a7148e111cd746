import { SHARDER_METRICS } from '../../src/api/metrics';
import { sharderConfig } from '../../src/api/config/sharder';
import { KubeClient } from '../../src/kube/client';
import { createMetrics } from '../../src/runtime/metrics';
import { whenAborted } from '../../src/runtime/signals';
import { type Servers, runSharder } from '../../src/sharder/manager';
import type { Review } from '../../src/sharder/webhook/review';
import { Connection } from './cluster/connection';
import { loggerOf } from './cluster/logger';
import { Process } from './cluster/process';
import { SHARDER_NAMESPACE } from './names';
import type { Cluster } from './cluster/cluster';

const GRACE_PERIOD_MS = 30_000;

/** One process of the sharder that ships, with the simulation's API server and clock in place of the real ones. */
export class Replica {
  readonly process: Process;
  readonly connection: Connection;
  readonly metrics = createMetrics(SHARDER_METRICS);
  /** Set while it serves admission. */
  review?: Review;
  /** A Service goes on sending to it for a moment after it has ended. */
  isInService = false;
  private readonly stop = new AbortController();

  constructor(
    private readonly world: Cluster,
    readonly identity: string,
  ) {
    this.process = new Process(world.clock);
    this.connection = new Connection(world, this.process);
  }

  start(): void {
    const { world, process, identity, metrics } = this;
    const config = sharderConfig.parse({
      version: 1,
      namespace: SHARDER_NAMESPACE,
      webhook: { serviceName: 'sharder' },
      certificate: { secretName: 'certificate', external: true },
      leaseDurationSeconds: world.settings.leaderLeaseSeconds,
      sweepSeconds: world.settings.sweepSeconds,
      maxConcurrentWrites: world.settings.maxConcurrentWrites,
      shutdownDelaySeconds: 1,
    });
    const servers: Servers = {
      health: () => ({ run: whenAborted }),
      admission: (_, { review, onListening }) => ({
        run: async (signal) => {
          [this.review, this.isInService] = [review, true];
          onListening();
          await whenAborted(signal);
          this.review = undefined;
        },
      }),
    };
    const client = new KubeClient(this.connection);
    const options = {
      config,
      client,
      clock: process,
      log: loggerOf(world, identity),
      metrics,
      identity,
      hash: world.hash,
      servers,
    };
    runSharder(options, this.stop.signal).then(
      () => this.kill(),
      (error) => world.auditor.report('No crash', `${identity} ended with ${error.stack}`),
    );
  }

  terminate(): void {
    this.stop.abort();
    this.leaveService();
    // This timer fires only in a process that is still alive.
    this.process.after(GRACE_PERIOD_MS, () => this.world.auditor.report('No crash', `${this.identity} does not end`));
  }

  kill(): void {
    this.process.isAlive = false;
    this.leaveService();
  }

  private leaveService(): void {
    this.world.clock.after(this.world.random.between(1, 900), () => (this.isInService = false));
  }
}
