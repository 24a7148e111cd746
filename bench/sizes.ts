export interface Population {
  readonly namespaces: number;
  readonly objects: number;
}

export interface Size {
  readonly rounds: number;
  /** For times of milliseconds, which drift with the machine by more than the contenders differ. */
  readonly noisyRounds: number;
  /** Undefined: the product's default. */
  readonly settleSeconds?: number;
  readonly creates: {
    readonly namespaces: number;
    readonly oneByOne: number;
    readonly sparse: number;
    readonly sideBySide: number;
  };
  /** What the dying shard has. */
  readonly failover: Population;
  /** `noisy` of the namespaces have webhooks that hang, and one has `large` ConfigMaps with large annotations. */
  readonly neighbours: Population & { readonly noisy: number; readonly large: number };
  readonly busyApps: number;
  readonly rollout: Population & { readonly shards: readonly number[] };
  readonly scaleOut: Population & { readonly updatesPerSecond: number };
  readonly coldStart: Population;
  readonly strays: Population & { readonly samples: number };
  /** It is measured with a tenth of these objects too. */
  readonly footprint: Population & { readonly idleSeconds: number };
  readonly place: { readonly namespaces: number; readonly shards: number };
  readonly capacity: Population & { readonly shards: number; readonly seconds: number };
  readonly shardMemory: Population & { readonly shards: number };
  readonly rings: number;
  readonly dumpedSecrets: number;
  readonly sidecar: {
    /** Many short rounds on the same clusters, as the contenders differ by less than the machine drifts. */
    readonly creates: Record<'rounds' | 'shards' | 'namespaces' | 'oneByOne' | 'sideBySide', number>;
    /** What the deleted pod has. It is measured with `manyNamespaces` too. */
    readonly failover: Population & Record<'manyNamespaces' | 'deletions', number>;
    readonly pauses: Population & Record<'shards' | 'newNamespaces' | 'rollouts', number>;
    readonly requests: number;
    readonly events: number;
    /** It is measured with a tenth of these objects too. */
    readonly listed: number;
    readonly capacity: Record<'shards' | 'namespaces' | 'podsEach' | 'qps', number>;
    /** By object. Its capacity is measured with the shards and the limit above, and its events with these shards. */
    readonly roots: Record<'deployments' | 'podsEach' | 'shards', number>;
    readonly price: Population & Record<'few' | 'many' | 'updates' | 'settleSeconds', number>;
  };
}

export const SIZES = {
  /** Too small to mean anything: it shows that the benchmark works. */
  smoke: {
    rounds: 1,
    noisyRounds: 1,
    settleSeconds: 2,
    creates: { namespaces: 10, oneByOne: 20, sparse: 1, sideBySide: 100 },
    failover: { namespaces: 5, objects: 100 },
    neighbours: { namespaces: 4, objects: 40, noisy: 2, large: 5 },
    busyApps: 5,
    rollout: { namespaces: 6, objects: 60, shards: [2] },
    scaleOut: { namespaces: 12, objects: 120, updatesPerSecond: 5 },
    coldStart: { namespaces: 12, objects: 48 },
    strays: { namespaces: 5, objects: 20, samples: 5 },
    footprint: { namespaces: 10, objects: 200, idleSeconds: 1 },
    place: { namespaces: 100, shards: 5 },
    capacity: { namespaces: 10, objects: 100, shards: 2, seconds: 1 },
    shardMemory: { namespaces: 4, objects: 40, shards: 2 },
    rings: 2,
    dumpedSecrets: 1000,
    sidecar: {
      creates: { rounds: 1, shards: 1, namespaces: 5, oneByOne: 10, sideBySide: 50 },
      failover: { namespaces: 5, manyNamespaces: 20, objects: 100, deletions: 1 },
      pauses: { namespaces: 6, objects: 60, shards: 2, newNamespaces: 5, rollouts: 1 },
      requests: 50,
      events: 3000,
      listed: 1000,
      capacity: { shards: 2, namespaces: 4, podsEach: 3, qps: 50 },
      roots: { deployments: 4, podsEach: 3, shards: 1 },
      price: { namespaces: 6, objects: 60, few: 1, many: 2, updates: 50, settleSeconds: 1 },
    },
  },
  quick: {
    rounds: 1,
    noisyRounds: 1,
    creates: { namespaces: 1000, oneByOne: 1000, sparse: 5, sideBySide: 2000 },
    failover: { namespaces: 100, objects: 3000 },
    neighbours: { namespaces: 50, objects: 1500, noisy: 10, large: 100 },
    busyApps: 300,
    rollout: { namespaces: 100, objects: 1000, shards: [3] },
    scaleOut: { namespaces: 100, objects: 3000, updatesPerSecond: 50 },
    coldStart: { namespaces: 1000, objects: 2000 },
    strays: { namespaces: 100, objects: 1000, samples: 100 },
    footprint: { namespaces: 1000, objects: 10_000, idleSeconds: 10 },
    place: { namespaces: 10_000, shards: 100 },
    capacity: { namespaces: 100, objects: 1000, shards: 2, seconds: 5 },
    shardMemory: { namespaces: 40, objects: 4000, shards: 4 },
    rings: 100,
    dumpedSecrets: 100_000,
    sidecar: {
      creates: { rounds: 3, shards: 3, namespaces: 100, oneByOne: 200, sideBySide: 600 },
      failover: { namespaces: 100, manyNamespaces: 1000, objects: 3000, deletions: 1 },
      pauses: { namespaces: 100, objects: 1000, shards: 3, newNamespaces: 50, rollouts: 2 },
      requests: 1000,
      events: 60_000,
      listed: 10_000,
      capacity: { shards: 2, namespaces: 20, podsEach: 10, qps: 20 },
      roots: { deployments: 30, podsEach: 5, shards: 3 },
      price: { namespaces: 100, objects: 1000, few: 2, many: 3, updates: 500, settleSeconds: 3 },
    },
  },
  full: {
    rounds: 3,
    noisyRounds: 9,
    creates: { namespaces: 1000, oneByOne: 2000, sparse: 7, sideBySide: 4000 },
    failover: { namespaces: 300, objects: 10_000 },
    neighbours: { namespaces: 100, objects: 3000, noisy: 10, large: 600 },
    busyApps: 300,
    rollout: { namespaces: 200, objects: 2000, shards: [3, 10] },
    scaleOut: { namespaces: 300, objects: 10_000, updatesPerSecond: 50 },
    coldStart: { namespaces: 1000, objects: 6000 },
    strays: { namespaces: 300, objects: 10_000, samples: 300 },
    // Long enough to hold a sweep.
    footprint: { namespaces: 10_000, objects: 100_000, idleSeconds: 300 },
    place: { namespaces: 10_000, shards: 100 },
    capacity: { namespaces: 200, objects: 2000, shards: 5, seconds: 15 },
    shardMemory: { namespaces: 100, objects: 10_000, shards: 4 },
    rings: 100,
    dumpedSecrets: 100_000,
    sidecar: {
      creates: { rounds: 15, shards: 3, namespaces: 300, oneByOne: 150, sideBySide: 600 },
      failover: { namespaces: 300, manyNamespaces: 5000, objects: 10_000, deletions: 5 },
      pauses: { namespaces: 300, objects: 10_000, shards: 3, newNamespaces: 50, rollouts: 3 },
      requests: 1500,
      events: 150_000,
      listed: 100_000,
      capacity: { shards: 5, namespaces: 50, podsEach: 15, qps: 20 },
      roots: { deployments: 100, podsEach: 7, shards: 3 },
      price: { namespaces: 300, objects: 3000, few: 3, many: 10, updates: 2000, settleSeconds: 5 },
    },
  },
} satisfies Record<string, Size>;
