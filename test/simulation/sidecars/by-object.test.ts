import { describeRuns } from '../suite';
import { ODD_OWNERS } from './by-object';

describeRuns({
  sidecars: true,
  settings: { key: 'Object', auditsObjects: true },
  fullCount: 30,
  events: [
    ...Object.keys(ODD_OWNERS),
    ...['an owner is made again under its name', 'refused ObjectNotOwned', 'round for Owners', 'round for Rebalance'],
  ],
});
