import { versionOf } from '../../../src/kube/resource';
import { Watermark, formatWatermark, parseWatermark } from '../../../src/sharder/watermark/watermark';
import { Random } from '../../support/random';

const GKE_VERSION = 1767225600123456001n;

test('versions of 19 digits that differ in the last are told apart', () => {
  const [older, newer] = ['1767225600123456001', '1767225600123456002'].map((resourceVersion) =>
    versionOf({ resourceVersion }),
  );
  const watermark = new Watermark();
  expect(parseWatermark('me', formatWatermark('me', watermark.onSend(older)!))).toBe(GKE_VERSION);
  watermark.onStored();
  expect([older, newer].map((version) => watermark.mayBeBelow(version))).toEqual([false, true]);
});

test('a watermark counts only while its writer holds the Lease', () => {
  const text = formatWatermark('pod/with/slashes', 42n);
  expect(parseWatermark('pod/with/slashes', text)).toBe(42n);
  for (const holder of ['other', 'pod/with', '', undefined]) expect(parseWatermark(holder, text)).toBeUndefined();
});

test.each([undefined, '', 'me', 'me/', 'me/x', 'me/1.5', 'me/1e3', 'me/ 1', 'me/NaN', 'me/0', 'me/=1'])(
  '%j is no watermark',
  (text) => {
    expect(parseWatermark('me', text)).toBeUndefined();
  },
);

test('a leader whose watermark is off, or new enough, need not renew', async () => {
  const watermark = new Watermark();
  watermark.onSend(7n);
  watermark.onStored();
  expect([7n, 8n].map((version) => watermark.mayBeBelow(version))).toEqual([false, true]);
  await watermark.suspended(async () => watermark.onSend(7n));
  watermark.onStored();
  expect(watermark.mayBeShown()).toBe(false);
});

test('a renewal that was under way when the term began says nothing of the watermark', () => {
  const watermark = new Watermark();
  watermark.onStored();
  expect(watermark.mayBeBelow(1n)).toBe(true);
});

/**
 * A leader whose own cache is stalled writes Namespaces, while its renewals are stored, lost, or stored without an
 * answer. Resolves with whether the Lease ever vouched for less than had been written.
 */
async function vouchesWrongly(seed: number, watermark: Watermark): Promise<boolean> {
  const random = new Random(seed);
  let written = GKE_VERSION;
  let shown: bigint | undefined = GKE_VERSION;
  let wrong = false;
  const check = () => (wrong ||= shown !== undefined && shown < written);
  const renew = () => {
    const version = watermark.onSend(GKE_VERSION);
    const outcome = random.pick(['stored', 'stored', 'lost', 'unanswered']);
    if (outcome !== 'lost') shown = version;
    if (outcome === 'stored') watermark.onStored();
    check();
    return outcome === 'stored';
  };
  const meanwhile = async () => {
    while (random.chance(0.5)) await (random.chance(0.5) && renew());
  };
  const writer = async () => {
    for (let count = 0; count < 10; count++) {
      await meanwhile();
      await watermark.suspended(async () => {
        if (watermark.mayBeShown() && !renew()) return;
        await meanwhile();
        const version = ++written;
        check();
        await meanwhile();
        watermark.note(version);
      });
    }
  };
  await Promise.all([writer(), writer()]);
  return wrong;
}

const failures = async (make: () => Watermark) =>
  (await Promise.all(Array.from({ length: 300 }, (_, seed) => vouchesWrongly(seed, make())))).filter(Boolean).length;

test('the Lease never vouches for less than was written', async () => {
  expect(await failures(() => new Watermark())).toBe(0);
});

test.each<[string, Partial<Watermark>]>([
  ['suspending', { suspended: (work) => work() }],
  ['the renewal before a write', { mayBeShown: () => false }],
  ['noting writes', { note: () => undefined }],
])('without %s it does', async (_, broken) => {
  expect(await failures(() => Object.assign(new Watermark(), broken))).toBeGreaterThan(0);
});
