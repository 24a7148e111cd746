export const sumOf = <T>(things: readonly T[], valueOf: (thing: T) => number): number =>
  things.reduce((sum, thing) => sum + valueOf(thing), 0);
