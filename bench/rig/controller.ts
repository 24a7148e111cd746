/** The controller under every sharder. It writes nothing but its acknowledgements, so that those can be counted. */
import { setTimeout as sleep } from 'node:timers/promises';
import { Shard, configMaps, secrets } from 'cdk8s-controller-sharding/shard';

const shard = Shard.fromEnv();

shard.addController(secrets, {
  owns: [configMaps],
  concurrency: Number(process.env.WORKERS),
  // Only an update gives a Secret data, so the objects that a shard starts with cost it nothing.
  reconcile: async ({ data }) => (data ? sleep(Number(process.env.RECONCILE_MS)) : undefined),
});

void shard.run();
