import { execFileSync } from 'node:child_process';
import { RELEASES, resolveCommit } from './releases';
import { scratchFolder } from './scratch';

describe('a commit that cannot be found', () => {
  const [missing] = Object.values(RELEASES);
  const git = (cwd: string, ...args: string[]) =>
    execFileSync('git', ['-c', 'user.name=Test', '-c', 'user.email=test@example.com', ...args], { cwd, stdio: 'pipe' });

  test('is told apart from a shallow clone, whose error names the fix', () => {
    const [origin, clone] = [scratchFolder(), scratchFolder()];
    git(origin, 'init');
    for (const message of ['first', 'second']) git(origin, 'commit', '--allow-empty', '--no-gpg-sign', '-m', message);
    git(clone, 'clone', '--depth=1', `file://${origin}`, '.');

    expect(() => resolveCommit(missing, origin)).toThrow("in this repository's history");
    expect(() => resolveCommit(missing, clone)).toThrow('in a shallow clone: run "git fetch --unshallow"');
  });
});
