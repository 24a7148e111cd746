import { type ShardMap, parseMap, shardMapName } from '../api/shares/map';
import type { KubeClient } from '../kube/client';
import { Informer } from '../kube/informer';
import { configMaps } from '../kube/resource';
import { type Runnable, listen, runAll } from '../runtime/runnable';
import { Notifier } from '../runtime/signals';
import { type Context, warnOnError } from './context';
import type { TakenView } from './journal';

/** The ring's map as it is now. The pod's view is the map as it was when the controller started. */
export class LiveMap implements Runnable {
  readonly changes = new Notifier();
  /** As the watch has it. Undefined while there is none. */
  current: ShardMap | undefined;
  private uid: string | undefined;
  private readonly ref: { readonly namespace: string; readonly name: string };

  constructor(private readonly context: Context) {
    this.ref = { namespace: context.settings.namespace, name: shardMapName(context.settings.ring) };
  }

  run(signal: AbortSignal): Promise<void> {
    const { client, clock } = this.context;
    const { namespace, name } = this.ref;
    const onError = warnOnError(this.context, 'cannot read the shard map');
    const informer = new Informer(client, configMaps, {
      clock,
      namespace,
      fieldSelector: `metadata.name=${name}`,
      onError,
    });
    const follow = listen(informer.events, 'change', (_, stored) => {
      [this.uid, this.current] = [stored?.metadata.uid, undefined];
      try {
        this.current = stored && parseMap(stored.data);
      } catch (error) {
        onError(error);
      }
      this.changes.notify();
    });
    return runAll(signal, [follow, informer]);
  }

  /** Reads from the API server, and not from the watch. */
  async read(client: KubeClient): Promise<Omit<TakenView, 'shard'>> {
    const { metadata, data = {} } = await client.get(configMaps, this.ref);
    return { uid: metadata.uid, data };
  }

  /** Whether a view is still the shard's share. A watch that lags behind the view cannot say that it is not. */
  isCurrent(shard: string, view: { readonly map: string; readonly revision: number } | undefined): boolean {
    if (!view || view.map !== this.uid || !this.current) return false;
    return this.current.shards[shard]?.revision === view.revision || this.current.revision < view.revision;
  }
}
