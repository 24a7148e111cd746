/** App → Secret → ConfigMap: a chain of three, with two reconcilers that know nothing of sharding. */
import { createHash } from 'node:crypto';
import { Shard, configMaps, secrets } from 'cdk8s-controller-sharding/shard';
import { apps } from './app';

const shard = Shard.fromEnv();

shard.addController(apps, {
  owns: [secrets],
  async reconcile(app, { apply, patchStatus }) {
    const { name, generation, deletionTimestamp } = app.metadata;
    if (deletionTimestamp) return;

    const greeting = Buffer.from(app.spec?.greeting ?? 'hello').toString('base64');
    await apply(secrets, { metadata: { name }, data: { greeting } }, { owner: app });

    if (app.status?.observedGeneration !== generation || app.status?.shard !== shard.name) {
      await patchStatus({ observedGeneration: generation, shard: shard.name });
    }
  },
});

shard.addController(secrets, {
  owns: [configMaps],
  async reconcile(secret, { apply }) {
    const { name, ownerReferences, deletionTimestamp } = secret.metadata;
    // Every Secret in the namespace comes here, and most are none of our business.
    const isOurs = ownerReferences?.some(({ apiVersion }) => apiVersion === `${apps.group}/${apps.version}`);
    if (!isOurs || deletionTimestamp) return;

    const checksum = createHash('sha256')
      .update(secret.data?.greeting ?? '', 'base64')
      .digest('hex');
    await apply(configMaps, { metadata: { name }, data: { checksum } }, { owner: secret });
  },
});

void shard.run();
