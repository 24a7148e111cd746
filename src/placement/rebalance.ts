/** Evens out a ring that is out of balance, moving little weight. Run again on its own result, it moves nothing. */
import { type Bin, type Parcel, Ranking } from './bins';
import { type FairShare, TOLERATED_IMBALANCE, fairShare } from './fair-share';

/** What a shard may keep, in optimums. */
const CEILING = 1.05;
/** In shares: below what a shard starts a rebalancing, and below what it is topped up in one. */
const STARVED = 0.5;
const SHORT = 0.9;
/** A move must gain this part of its weight, or a ring that cannot be even would chase each change of weights. */
const LEAST_GAIN = 0.2;

const busiestFirst = (bins: readonly Bin[]) => bins.toSorted((a, b) => b.load - a.load);

export function rebalance(bins: readonly Bin[], parcels: readonly Parcel[]): void {
  const fair = fairShare(
    parcels.map(({ weight }) => weight),
    bins.length,
  );
  const { share } = fair;
  const oversized = parcels.filter(({ weight }) => weight > share);
  if (!isOutOfBalance(bins, oversized, fair)) return;

  const open = isolate(oversized, bins);
  for (let moved = true; moved;) {
    const relieved = relieve(open, fair);
    moved = topUp(open, share) || relieved;
  }
}

function isOutOfBalance(bins: readonly Bin[], oversized: readonly Parcel[], { optimum, share }: FairShare): boolean {
  return (
    bins.some(({ load }) => load > TOLERATED_IMBALANCE * optimum || load < STARVED * share) ||
    // Just above the share it is no larger than its neighbours, and may be below it again in a moment.
    oversized.some(
      (parcel) => parcel.weight > TOLERATED_IMBALANCE * share && parcel.bin?.movable.some((other) => other !== parcel),
    )
  );
}

/** Gives each oversized parcel a bin to itself. Returns the other bins. */
function isolate(oversized: readonly Parcel[], bins: readonly Bin[]): Bin[] {
  const owners = new Map<Bin, Parcel>();
  const unowned = () => bins.filter((bin) => !owners.has(bin));
  const byClaim = oversized.toSorted((a, b) => Number(b.pinned) - Number(a.pinned) || b.weight - a.weight);
  for (const parcel of byClaim) if (parcel.bin && !owners.has(parcel.bin)) owners.set(parcel.bin, parcel);
  for (const parcel of byClaim) {
    const bin = parcel.bin && owners.get(parcel.bin) !== parcel && busiestFirst(unowned()).at(-1);
    if (!bin) continue;
    bin.put(parcel);
    owners.set(bin, parcel);
  }

  const open = new Ranking(unowned());
  for (const [bin, owner] of owners) {
    for (const lodger of bin.movable.toReversed()) if (lodger !== owner) open.withLightest((home) => home.put(lodger));
  }
  return unowned();
}

/** Whether moving this much, net, from one bin to the other is worth moving a parcel of that weight. */
function pays(net: number, weight: number, from: Bin, to: Bin): boolean {
  return Math.min(net, from.load - to.load - net) >= LEAST_GAIN * weight;
}

/** Brings each bin that is above the ceiling down to it. Returns whether anything moved. */
function relieve(bins: readonly Bin[], { optimum, share }: FairShare): boolean {
  const ceiling = CEILING * optimum;
  const takers = new Ranking(bins.filter(({ load }) => load <= ceiling));
  // Those with few parcels have little choice, so they go while there is most room.
  const givers = bins.filter(({ load }) => load > ceiling).sort((a, b) => a.movable.length - b.movable.length);
  let moved = false;
  for (const giver of givers) {
    const give = (taker: Bin) => {
      const excess = giver.load - ceiling;
      const room = share - taker.load;
      const enough = giver.movable[giver.countUpTo(excess)];
      const fits = enough && enough.weight <= Math.min(room, giver.load - SHORT * share);
      const parcel = fits ? enough : giver.heaviestUpTo(Math.min(excess, room));
      if (parcel) taker.put(parcel);
      return parcel !== undefined || tradeLightest(giver, taker);
    };
    while (giver.load > ceiling && takers.withLightest(give)) moved = true;
  }
  return moved;
}

/** Moves the giver's lightest parcel. If that alone would overshoot, lighter ones come back in exchange. */
function tradeLightest(giver: Bin, taker: Bin): boolean {
  const [parcel] = giver.movable;
  if (!parcel) return false;
  const change: Parcel[] = [];
  let net = parcel.weight;
  const even = (giver.load - taker.load) / 2;
  for (let index = taker.countUpTo(net) - 1; index >= 0 && !pays(net, parcel.weight, giver, taker); index--) {
    const candidate = taker.movable[index];
    if (!candidate || net - candidate.weight < even) continue;
    change.push(candidate);
    net -= candidate.weight;
  }
  if (!pays(net, parcel.weight, giver, taker)) return false;
  taker.put(parcel);
  for (const returned of change) giver.put(returned);
  return true;
}

/** Fills each bin that is short up to its share. Returns whether anything moved. */
function topUp(bins: readonly Bin[], share: number): boolean {
  let moved = false;
  const short = bins.filter(({ load }) => load < SHORT * share);
  const givers = new Ranking(bins);
  for (const taker of busiestFirst(short).reverse()) {
    givers.without(taker, () => {
      for (;;) {
        const parcel = fittingParcel(givers, taker, share) ?? leastMissedParcel(bins, taker, share);
        if (!parcel?.bin) return;
        givers.without(parcel.bin, () => taker.put(parcel));
        moved = true;
      }
    });
  }
  return moved;
}

/** The giver's lightest parcel, if it weighs no more than this and moving it pays. */
function lightestUpTo(most: number, giver: Bin, taker: Bin): Parcel | undefined {
  const first = giver.movable[0];
  return first && first.weight <= most && pays(first.weight, first.weight, giver, taker) ? first : undefined;
}

/** What the busiest bin can give and keep its share. */
function fittingParcel(givers: Ranking<Bin>, taker: Bin, share: number): Parcel | undefined {
  const spare = ({ load }: Bin) => Math.min(load - share, share - taker.load);
  const giver = givers.heaviestThat((bin) => lightestUpTo(spare(bin), bin, taker) !== undefined);
  return giver?.heaviestUpTo(spare(giver));
}

/** The lightest parcel of whoever misses it least. */
function leastMissedParcel(bins: readonly Bin[], taker: Bin, share: number): Parcel | undefined {
  let best: Parcel | undefined;
  let mostLeft = -Infinity;
  for (const giver of bins) {
    const parcel = lightestUpTo(2 * (share - taker.load), giver, taker);
    if (!parcel || giver.load - parcel.weight <= mostLeft) continue;
    best = parcel;
    mostLeft = giver.load - parcel.weight;
  }
  return best;
}
