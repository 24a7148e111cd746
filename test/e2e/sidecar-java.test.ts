import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { BUILT, frameworkSteps } from './support/framework-steps';

/** A pod has a PATH of its own. */
const java = execFileSync('sh', ['-c', 'command -v java || true'], { encoding: 'utf8' }).trim();
/** Several start at once, on few cores. */
const QUICK_START = ['-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC', '-XX:-UsePerfData'];

frameworkSteps({
  title: 'the Java Operator SDK, which watches by WebSocket and keeps no connection between two renewals',
  built: ['java', 'java/Widgets.class'],
  command: [
    java,
    ...QUICK_START,
    '-Dorg.slf4j.simpleLogger.showDateTime=true',
    '-cp',
    `${join(BUILT, 'java')}:${join(BUILT, 'java/*')}`,
    'Widgets',
  ],
  elects: true,
  trouble: /Falling back|Watch connection error|Stopped leading.*Exiting/,
});
