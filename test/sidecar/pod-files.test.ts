import { appendFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { hostsWith, podJournal } from '../../src/sidecar/pod-files';
import { scratchFile } from '../support/scratch';

test('the journal outlasts a restart, without the entry that a crash cut short', () => {
  const file = scratchFile('journal', '');
  const restart = () => podJournal(dirname(file));
  restart().append({ hasClaimed: true });
  appendFileSync(file, '{"namespace":"sh');
  restart().append({ namespace: 'shop', isShown: true });
  expect(restart().earlier).toEqual([{ hasClaimed: true }, { namespace: 'shop', isShown: true }]);
});

test("in the controller's hosts, the API server's names have the sidecar's address and no other", () => {
  const lines = hostsWith('127.0.0.1', '10.0.0.5\tpod\n10.96.0.1\tkubernetes.default.svc\tapi\n').split('\n');
  expect(lines.filter((line) => line.includes('kubernetes'))).toEqual([
    expect.stringMatching(/^127.0.0.1 kubernetes.default.svc /),
  ]);
  expect(lines.slice(1)).toEqual(['10.0.0.5\tpod', '10.96.0.1\t\tapi', '']);
});
