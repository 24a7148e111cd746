import { appendFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { podJournal } from '../../src/sidecar/pod-files';
import { scratchFile } from '../support/scratch';

test('the journal outlasts a restart, without the entry that a crash cut short', () => {
  const file = scratchFile('journal', '');
  const restart = () => podJournal(dirname(file));
  restart().append({ hasClaimed: true });
  appendFileSync(file, '{"namespace":"sh');
  restart().append({ namespace: 'shop', isShown: true });
  expect(restart().earlier).toEqual([{ hasClaimed: true }, { namespace: 'shop', isShown: true }]);
});
