/** Balanced placement is bin packing: a shard is a bin, and the work in it is made of items. */

/** What moves as a whole: a namespace, a group, or all that is pinned to one shard. */
export interface Item {
  readonly weight: number;
  readonly pinned: boolean;
  bin: Bin | undefined;
}

/** How many entries at the start of a sorted list pass the test. */
function countWhile<T>(sorted: readonly T[], passes: (entry: T) => boolean): number {
  let low = 0;
  let high = sorted.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (passes(sorted[middle] as T)) low = middle + 1;
    else high = middle;
  }
  return low;
}

export class Bin {
  load = 0;
  /** The items whose move would change the load, lightest first. */
  readonly movable: Item[] = [];

  constructor(readonly shard: string) {}

  /** Quickest in order of weight. */
  put(item: Item): void {
    item.bin?.remove(item);
    item.bin = this;
    this.load += item.weight;
    if (isMovable(item)) this.movable.splice(this.countUpTo(item.weight), 0, item);
  }

  /** How many movable items weigh this much or less. */
  countUpTo(weight: number): number {
    return countWhile(this.movable, (item) => item.weight <= weight);
  }

  heaviestUpTo(weight: number): Item | undefined {
    return this.movable[this.countUpTo(weight) - 1];
  }

  private remove(item: Item): void {
    this.load -= item.weight;
    if (isMovable(item)) this.movable.splice(this.movable.lastIndexOf(item, this.countUpTo(item.weight) - 1), 1);
  }
}

const isMovable = ({ pinned, weight }: Item): boolean => !pinned && weight > 0;

/** Things in order of load, where those that tie take turns. */
export class Ranking<T extends { readonly load: number }> {
  private readonly ascending: T[];

  constructor(things: Iterable<T>) {
    this.ascending = [...things].sort((a, b) => a.load - b.load);
  }

  /** Lets `change` load the lightest, and puts it back behind its equals. */
  withLightest<R>(change: (lightest: T) => R): R | undefined {
    const lightest = this.ascending.shift();
    if (!lightest) return undefined;
    const result = change(lightest);
    this.insert(lightest);
    return result;
  }

  /** Leaves a thing out of the ranking while `change` alters its load. */
  without(thing: T, change: () => void): void {
    this.ascending.splice(this.ascending.lastIndexOf(thing), 1);
    change();
    this.insert(thing);
  }

  heaviestThat(suits: (thing: T) => boolean): T | undefined {
    return this.ascending.findLast(suits);
  }

  private insert(thing: T): void {
    const position = countWhile(this.ascending, ({ load }) => load <= thing.load);
    this.ascending.splice(position, 0, thing);
  }
}
