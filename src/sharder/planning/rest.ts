/** Planning takes at most a tenth of the time, as admission shares its thread. */
export const restAfterPlanning = (tookMs: number): number => 9 * tookMs;
