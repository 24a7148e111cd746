import { join } from 'node:path';
import { BUILT, frameworkSteps } from './support/framework-steps';

const PROGRAM = 'kube-rs/target/debug/widgets';

frameworkSteps({
  title: 'kube-rs',
  built: ['kube-rs', PROGRAM],
  command: [join(BUILT, PROGRAM)],
  elects: false,
  trouble: /^Err/,
});
