import { getPriority, setPriority } from 'node:os';

// Lowers the priority of unit tests, so that a cluster that runs beside them renews its Leases in time.
if (process.send) setPriority(Math.max(getPriority(), 5));
