import { UNASSIGNED } from '../../../src/api/labels';
import { isReusable, maxPlacementAgeMs } from '../../../src/sharder/webhook/placements';

const settled = { shard: 'a', draining: false };
const inTransit = { shard: 'a', draining: true };

describe('a placement that was read', () => {
  test.each([
    [1, 500],
    [2, 1000],
    [60, 1000],
  ])('with a quiet period of %i s is shared for %i ms', (quietSeconds, ms) => {
    expect(maxPlacementAgeMs(quietSeconds)).toBe(ms);
  });

  test.each([
    ['may be shared if it is on a ready shard', settled, true],
    ['is read again if it was in transit', inTransit, false],
    ['is read again if its shard is not ready', { shard: 'b', draining: false }, false],
    ['is read again if it was missing', UNASSIGNED, false],
  ])('%s', (_, placement, expected) => expect(isReusable(placement, (shard) => shard !== 'b')).toBe(expected));
});
