import { ROUND_REASONS } from '../../../src/api/shares/map';
import { describeRuns } from '../suite';
import { CHANGES, FAULTS, TRAFFIC } from './faults';

// Jest cannot load the library that issues certificates, which the faults' imports lead to.
jest.mock('../../../src/runtime/certificate', () => ({}));

describeRuns({
  sidecars: true,
  fullCount: 60,
  events: [
    ...Object.keys({ ...TRAFFIC, ...CHANGES, ...FAULTS }),
    ...['eviction', 'eviction refused', 'unsharded leader', 'sidecar retired', 'the end of the sharder'],
    'relist for a namespace that joined',
    ...['NoLease', 'NamespaceNotOwned'].map((reason) => `refused ${reason}`),
    ...ROUND_REASONS.map((reason) => `round for ${reason}`),
  ],
});
