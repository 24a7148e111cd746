import { settingsDigest } from '../../../src/api/config/digest';
import { fitFault } from '../../../src/sharder/sidecars/fit';

const APPS = { group: 'paas.io', resource: 'apps' };
const SPEC = { resources: [APPS], sidecar: {} };
const observing = (reads: object[], writes: object[] = []) => ({ observed: { reads, writes } });

const faultOf = (reports: object[], spec: object = SPEC, forMs = 60_000) =>
  fitFault(
    spec as any,
    reports.map((report, index): any => ({
      ...{ name: `db-${index}`, state: 'AtWork', forMs },
      claim: {
        report: {
          pod: `pod-${index}`,
          settings: settingsDigest(spec as any),
          refused: {},
          ...observing([APPS]),
          ...report,
        },
      },
    })),
  );

test('a ring whose sidecars report nothing amiss fits', () => expect(faultOf([{}, {}])).toBeUndefined());

test('a sidecar with other settings is named', () => {
  const settings = settingsDigest({ ...SPEC, sidecar: { crossNamespaceWrites: true } });
  expect(faultOf([{}, { settings }])).toMatchObject({
    reason: 'SettingsDiffer',
    message: expect.stringContaining('of pod-1 have'),
  });
});

test('settings are the same in any order, and with their defaults spelt out', () => {
  const other = { group: '', resource: 'secrets' };
  const spelt = { observe: false, electsLeader: false, crossNamespaceWrites: false, sharedWrites: [] };
  expect(settingsDigest({ resources: [APPS, other], sidecar: { sharedNamespaces: ['a', 'b'] } })).toBe(
    settingsDigest({
      resources: [{ ...other, controlledResources: [] }, APPS],
      sidecar: { ...spelt, sharedNamespaces: ['b', 'a'] },
    }),
  );
});

test("kopf's peering is named in place of the writes that were refused for it", () => {
  const peering = { group: 'kopf.dev', resource: 'clusterkopfpeerings' };
  const refused = { ClusterScoped: { count: 9, last: 'patch clusterkopfpeerings.kopf.dev', goesOn: true } };
  expect(faultOf([{ refused, ...observing([APPS], [peering]) }])?.message).toMatch(/--standalone\.$/);
});

test.each([
  ['NamespaceNotOwned', true, expect.stringMatching(/^Shard db-0 may not create secrets in system\. .*sharedWrites/)],
  ['NamespaceNotOwned', false, undefined],
  ['NoLease', true, undefined],
])('refusals as %s that go on (%s)', (reason, goesOn, message) => {
  const refused = { [reason]: { count: 1, last: 'create secrets in system', goesOn } };
  expect(faultOf([{ refused }])?.message).toEqual(message);
});

test('a main resource that no shard watches is named once the controllers have had a minute', () => {
  const spec = { ...SPEC, resources: [APPS, { group: 'paas.io', resource: 'routes' }] };
  expect(faultOf([{}], spec, 59_000)).toBeUndefined();
  expect(faultOf([{}], spec)?.message).toContain('watched routes.paas.io.');
  expect(faultOf([{}, observing(spec.resources)], spec)).toBeUndefined();
});

test.each([
  ['the others answer all that they are shown', [2, 2], 2, 'ShardNeverWrites'],
  ['the others answer all, and it was shown one change', [2, 2], 1, undefined],
  ['the others answer most, and it was shown much', [10, 6], 3, 'ShardNeverWrites'],
  ['the others answer most, and it was shown little', [10, 6], 2, undefined],
  ['the others leave most alone too', [10, 4], 50, undefined],
  ['it was shown nothing', [2, 2], 0, undefined],
])('a shard that never writes, where %s', (_, [shownIn, answeredIn], own, reason) => {
  const silent = { work: { shownIn: own, answeredIn: 0, hasWritten: false } };
  expect(faultOf([{ work: { shownIn, answeredIn, hasWritten: true } }, silent])?.reason).toBe(reason);
});
