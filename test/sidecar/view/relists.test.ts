import { Relists } from '../../../src/sidecar/view/relists';

let relists: Relists;
beforeEach(() => {
  relists = new Relists();
  relists.onSent('99', relists.signal);
});
const resumable = (...versions: string[]) => versions.filter((version) => relists.mayResumeFrom(version));

test('a watch may resume from any version until a namespace joins', () => {
  expect(resumable('1', '99', '100')).toEqual(['1', '99', '100']);
});

test('then open requests end, and a watch resumes only from a later version or with all objects', () => {
  const { signal } = relists;
  relists.require();
  expect([signal.aborted, relists.signal.aborted]).toEqual([true, false]);
  expect(resumable('', '0', '1', '99', '100')).toEqual(['', '0', '100']);
});

test('a new list makes its version good even if nothing has changed, until the next namespace joins', () => {
  relists.require();
  relists.onSent('99', relists.signal);
  expect(resumable('98', '99')).toEqual(['99']);
  relists.require();
  expect(resumable('99')).toEqual([]);
});

test('a list that began before the namespace joined is stale, whatever its version', () => {
  const { signal } = relists;
  relists.require();
  relists.onSent('120', signal);
  expect(resumable('120', '121')).toEqual(['121']);
});
