import { FAULTS, TRAFFIC } from './faults';
import { describeRuns } from './suite';

describeRuns({
  sidecars: false,
  fullCount: 300,
  events: [
    ...Object.keys({ ...TRAFFIC, ...FAULTS }),
    ...['late commit', 'delete in mid-reconcile', 'restart kept waiting', 'handover', 'failover'],
    ...['Unplaced', 'Draining', 'Quiet', 'Relabelling', 'Verifying', 'BackingOff', 'Blocked'].map((p) => `move ${p}`),
  ],
});
