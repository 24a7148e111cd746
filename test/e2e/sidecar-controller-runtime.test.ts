import { join } from 'node:path';
import { BUILT, frameworkSteps } from './support/framework-steps';

frameworkSteps({
  title: 'controller-runtime',
  built: ['controller-runtime', 'controller-runtime'],
  command: [join(BUILT, 'controller-runtime')],
  elects: true,
  trouble: /Reconciler error|Failed to watch/,
});
