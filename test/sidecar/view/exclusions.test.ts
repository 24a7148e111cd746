import { Exclusions } from '../../../src/sidecar/view/exclusions';

test('the terms name the 400 busiest namespaces, and half as many after each refusal', () => {
  const exclusions = new Exclusions();
  for (let index = 0; index < 1000; index++) exclusions.count(`team-${index}`);
  exclusions.count('team-999');
  expect(exclusions.terms()[0]).toBe('metadata.namespace!=team-999');

  const counts = [exclusions.terms().length];
  while (counts.at(-1)! > 0) {
    exclusions.onRefused(counts.at(-1)!);
    counts.push(exclusions.terms().length);
  }
  expect(counts).toEqual([400, 200, 100, 50, 25, 12, 6, 3, 1, 0]);
});
