/** A sidecar ring in memory. The test stands in for the sharder, the kubelet and the controller. */
import type { SidecarConfigFile } from '../../src/api/config/sidecar';
import { reportOf } from '../../src/api/reports/sidecar';
import { SIDECAR_RING, claimName } from '../../src/api/shares/leases';
import { BUCKETS, EMPTY_MAP, type Hash, type ShardMap, mapData, shardMapName } from '../../src/api/shares/map';
import { KubeClient } from '../../src/kube/client';
import type { Clock } from '../../src/runtime/clock';
import type { Write } from '../../src/sidecar/fence';
import type { Entry } from '../../src/sidecar/journal';
import { Sidecar } from '../../src/sidecar/sidecar';
import type { NamespaceView } from '../../src/sidecar/view/namespaces';
import { Store } from '../simulation/cluster/store';
import { sidecarContext } from './context';
import { StoreApi } from './store-api';

export const [OWN, OTHER] = ['ring-0', 'ring-1'];
const MAP = { namespace: 'system', name: shardMapName('ring') };

/** A name that starts with "other" is in the last bucket, and any other in the first. So is a root of such a name. */
const hash: Hash = (key) => BigInt(/(^|\/)other[^/]*$/.test(key) ? BUCKETS - 1 : 0);

/** The first shard has the largest share, so the first pod takes it. */
export const bucketsOf = (first: string, last: string): string[] => [...Array(BUCKETS - 1).fill(first), last];

export const claimOf = (shard: string) => ({ namespace: 'system', name: claimName(shard) });

const views = new WeakMap<Sidecar, NamespaceView>();

/** As the proxy asks for each write. */
export function refusalOf(sidecar: Sidecar, write: Write) {
  const key = views.get(sidecar)?.keyOf('', { namespace: write.namespace! });
  return sidecar.refusalOf(write, key ? { key } : { refusal: 'NamespaceNotOwned' });
}

export interface PodOptions {
  readonly name?: string;
  readonly template?: string;
  readonly config?: Partial<SidecarConfigFile>;
}

export type RingPod = ReturnType<Ring['startSidecar']>;

export class Ring {
  readonly store = new Store();
  private readonly journals = new Map<string, Entry[]>();
  private map: ShardMap;

  constructor(
    private readonly clock: Clock,
    map: Partial<ShardMap> = {},
    shards = [OWN, OTHER],
  ) {
    this.map = {
      ...EMPTY_MAP,
      revision: 1,
      shards: Object.fromEntries(shards.map((name) => [name, { workload: 'ring', revision: 1 }])),
      shares: { buckets: new Map([['', bucketsOf(shards[0], shards.at(-1)!)]]), named: new Map() },
      ...map,
    };
    this.store.create('configmaps', { metadata: MAP, data: mapData(this.map) });
    for (const shard of shards) {
      this.store.create('leases', { metadata: { ...claimOf(shard), labels: { [SIDECAR_RING]: 'ring' } }, spec: {} });
    }
  }

  /** Gives each of the two shards the buckets of the other. */
  swapShares(): void {
    const revision = this.map.revision + 1;
    const shards = Object.fromEntries([OWN, OTHER].map((name) => [name, { workload: 'ring', revision }]));
    const shares = { buckets: new Map([['', bucketsOf(OTHER, OWN)]]), named: new Map() };
    this.map = { ...this.map, revision, shards, shares };
    this.store.patch('configmaps', MAP, { data: mapData(this.map) });
  }

  claim(shard = OWN) {
    return this.store.get('leases', claimOf(shard));
  }

  report(shard = OWN) {
    return reportOf(this.claim(shard).metadata.annotations)!;
  }

  createNamespace(name: string, labels: Record<string, string> = {}): void {
    this.store.create('namespaces', { metadata: { name, labels } });
  }

  label(name: string, labels: Record<string, string | null>): void {
    this.store.patch('namespaces', { name }, { metadata: { labels } });
  }

  /** Creates the pod, unless it exists. Then this is a restart of the sidecar's container. */
  startSidecar({ name = 'first', template = 'v1', config }: PodOptions = {}) {
    const { store } = this;
    const ref = { namespace: 'system', name };
    const status = {
      conditions: [{ type: 'Ready', status: 'True' }],
      containerStatuses: [{ name: 'manager', ready: true, restartCount: 0, state: { running: {} } }],
    };
    const metadata = { ...ref, labels: { app: 'ring', 'pod-template-hash': template } };
    const { uid } = (store.get('pods', ref) ?? store.create('pods', { metadata, status })).metadata;
    const entries = this.journals.get(uid) ?? [];
    this.journals.set(uid, entries);

    const api = new StoreApi(store);
    const context = sidecarContext(this.clock, new KubeClient(api), config, { name, uid });
    const sidecar = new Sidecar(context, {
      journal: { earlier: [...entries], append: (entry) => void entries.push(entry) },
      hash,
      onStart: ({ view }) => void views.set(sidecar, (pod.view = view as NamespaceView)),
    });
    const stop = new AbortController();
    const pod = {
      ref,
      uid: uid as string,
      api,
      context,
      sidecar,
      /** Set once the controller may start. */
      view: undefined as NamespaceView | undefined,
      hasEnded: false,
      terminate: () => stop.abort(),
      /** The sidecar's process ends, and sends nothing more. */
      kill() {
        api.isDown = true;
        stop.abort();
      },
    };
    void sidecar.run(stop.signal).then(() => (pod.hasEnded = true));
    return pod;
  }
}
