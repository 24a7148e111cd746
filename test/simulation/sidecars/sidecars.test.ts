import { ROUND_REASONS } from '../../../src/api/shares/map';
import { describeRuns } from '../suite';
import { CHANGES, FAULTS, TRAFFIC } from './faults';

describeRuns({
  sidecars: true,
  fullCount: 60,
  events: [
    ...Object.keys({ ...TRAFFIC, ...CHANGES, ...FAULTS }),
    ...['eviction', 'eviction refused', 'unsharded leader', 'sidecar retired', 'the end of the sharder'],
    'relist for a namespace that joined',
    ...['NoLease', 'NamespaceNotOwned'].map((reason) => `refused ${reason}`),
    ...ROUND_REASONS.filter((reason) => reason !== 'Owners').map((reason) => `round for ${reason}`),
  ],
});
