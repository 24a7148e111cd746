import type { Logger } from '../../../src/runtime/log';
import type { Cluster } from './cluster';

/** Every failure that the simulation injects says so. Any other is a fault of the program's. */
const EXPECTED_ERROR =
  /^(REQUEST|WATCH|Cannot label .*(webhook|Policy)|no longer holds Lease|the eviction is no longer wanted)/;

/** Writes to the trace, and reports errors. A sidecar logs its own end as one, with the reason. */
export function loggerOf(world: Cluster, identity: string, bound: object = {}): Logger {
  const write = (level: string) => (fields: any, message: string) => {
    world.log?.(`${identity}: ${message} ${JSON.stringify({ ...bound, ...fields })}`);
    if (fields.phase) world.note(`${fields.namespace ? 'move' : fields.shard ? 'Lease' : 'ring'} ${fields.phase}`);
    if ((level === 'error' && !fields.why) || (fields.error && !EXPECTED_ERROR.test(fields.error))) {
      world.auditor.report('No crash', `${identity}: ${message}: ${fields.stack ?? fields.error}`);
    }
  };
  const [debug, info, warn, error] = ['debug', 'info', 'warn', 'error'].map(write);
  return { debug, info, warn, error, child: (fields) => loggerOf(world, identity, { ...bound, ...fields }) };
}
