import { Seal, sealText, sealedVersion } from '../../../src/sharder/watermark/watermark';
import { Random } from '../../support/random';

test('a seal counts only while its writer holds the Lease', () => {
  const text = sealText('pod/with/slashes', 42);
  expect(sealedVersion('pod/with/slashes', text)).toBe(42);
  for (const holder of ['other', 'pod/with', '', undefined]) expect(sealedVersion(holder, text)).toBeUndefined();
});

test.each([undefined, '', 'me', 'me/', 'me/x', 'me/1.5', 'me/1e3', 'me/ 1', 'me/NaN'])('%j is no seal', (text) => {
  expect(sealedVersion('me', text)).toBeUndefined();
});

test('a leader whose seal is off, or new enough, need not renew', async () => {
  const seal = new Seal();
  seal.onSend(7);
  seal.onStored();
  expect([7, 8].map((version) => seal.overlooks(version))).toEqual([false, true]);
  await seal.withheld(async () => seal.onSend(7));
  seal.onStored();
  expect(seal.overlooks(Infinity)).toBe(false);
});

test('a renewal that was under way when the term began says nothing of the seal', () => {
  const seal = new Seal();
  seal.onStored();
  expect(seal.overlooks(1)).toBe(true);
});

/**
 * A leader whose own cache is stalled writes Namespaces, while its renewals are stored, lost, or stored without an
 * answer. Resolves with whether the Lease ever vouched for less than had been written.
 */
async function vouchesWrongly(seed: number, seal: Seal): Promise<boolean> {
  const random = new Random(seed);
  let written = 0;
  let shown: number | undefined = 0;
  let wrong = false;
  const check = () => (wrong ||= shown !== undefined && shown < written);
  const renew = () => {
    const version = seal.onSend(0);
    const outcome = random.pick(['stored', 'stored', 'lost', 'unanswered']);
    if (outcome !== 'lost') shown = version;
    if (outcome === 'stored') seal.onStored();
    check();
    return outcome === 'stored';
  };
  const meanwhile = async () => {
    while (random.chance(0.5)) await (random.chance(0.5) && renew());
  };
  const writer = async () => {
    for (let count = 0; count < 10; count++) {
      await meanwhile();
      await seal.withheld(async () => {
        if (seal.overlooks(Infinity) && !renew()) return;
        await meanwhile();
        const version = ++written;
        check();
        await meanwhile();
        seal.note(version);
      });
    }
  };
  await Promise.all([writer(), writer()]);
  return wrong;
}

const failures = async (make: () => Seal) =>
  (await Promise.all(Array.from({ length: 300 }, (_, seed) => vouchesWrongly(seed, make())))).filter(Boolean).length;

test('the Lease never vouches for less than was written', async () => {
  expect(await failures(() => new Seal())).toBe(0);
});

test.each<[string, Partial<Seal>]>([
  ['withholding', { withheld: (work) => work() }],
  ['the renewal before a write', { overlooks: () => false }],
  ['noting writes', { note: () => undefined }],
])('without %s it does', async (_, broken) => {
  expect(await failures(() => Object.assign(new Seal(), broken))).toBeGreaterThan(0);
});
