import { TestEnvironment } from 'jest-environment-node';

/**
 * When a test fails, prints the end of each pod's log, which a CI machine does not keep.
 * It also skips the rest of the block, whose tests would each wait in vain on a cluster in an unknown state.
 */
export default class ClusterEnvironment extends TestEnvironment {
  private readonly failedBlocks = new Set<unknown>();

  handleTestEvent({ name, test }: any): void {
    if (name === 'test_start' && this.failedBlocks.has(test.parent)) test.mode = 'skip';
    if (name !== 'test_fn_failure' && name !== 'hook_failure') return;
    this.failedBlocks.add(test?.parent);
    process.stderr.write((this.global as any).podLogs?.() ?? '');
  }
}
