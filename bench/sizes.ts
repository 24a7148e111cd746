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
  readonly rollout: Population & { readonly shards: readonly number[] };
  readonly scaleOut: Population & { readonly updatesPerSecond: number };
  readonly strays: Population & { readonly samples: number };
  /** It is measured with a tenth of these objects too. */
  readonly footprint: Population & { readonly idleSeconds: number };
  readonly place: { readonly namespaces: number; readonly shards: number };
  readonly capacity: Population & { readonly shards: number; readonly seconds: number };
  readonly rings: number;
}

export const SIZES = {
  /** Too small to mean anything: it shows that the benchmark works. */
  smoke: {
    rounds: 1,
    noisyRounds: 1,
    settleSeconds: 2,
    creates: { namespaces: 10, oneByOne: 20, sparse: 1, sideBySide: 100 },
    failover: { namespaces: 5, objects: 100 },
    rollout: { namespaces: 6, objects: 60, shards: [2] },
    scaleOut: { namespaces: 12, objects: 120, updatesPerSecond: 5 },
    strays: { namespaces: 5, objects: 20, samples: 5 },
    footprint: { namespaces: 10, objects: 200, idleSeconds: 1 },
    place: { namespaces: 100, shards: 5 },
    capacity: { namespaces: 10, objects: 100, shards: 2, seconds: 1 },
    rings: 2,
  },
  quick: {
    rounds: 1,
    noisyRounds: 1,
    creates: { namespaces: 1000, oneByOne: 1000, sparse: 5, sideBySide: 2000 },
    failover: { namespaces: 100, objects: 3000 },
    rollout: { namespaces: 100, objects: 1000, shards: [3] },
    scaleOut: { namespaces: 100, objects: 3000, updatesPerSecond: 50 },
    strays: { namespaces: 100, objects: 1000, samples: 100 },
    footprint: { namespaces: 1000, objects: 10_000, idleSeconds: 10 },
    place: { namespaces: 10_000, shards: 100 },
    capacity: { namespaces: 100, objects: 1000, shards: 2, seconds: 5 },
    rings: 100,
  },
  full: {
    rounds: 3,
    noisyRounds: 9,
    creates: { namespaces: 1000, oneByOne: 2000, sparse: 7, sideBySide: 4000 },
    failover: { namespaces: 300, objects: 10_000 },
    rollout: { namespaces: 200, objects: 2000, shards: [3, 10] },
    scaleOut: { namespaces: 300, objects: 10_000, updatesPerSecond: 50 },
    strays: { namespaces: 300, objects: 10_000, samples: 300 },
    // Long enough to hold a sweep.
    footprint: { namespaces: 10_000, objects: 100_000, idleSeconds: 300 },
    place: { namespaces: 10_000, shards: 100 },
    capacity: { namespaces: 200, objects: 2000, shards: 5, seconds: 15 },
    rings: 100,
  },
} satisfies Record<string, Size>;
