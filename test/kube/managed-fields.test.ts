import fc from 'fast-check';
import { skipManagedFields } from '../../src/kube/managed-fields';

const skipped = (value) => JSON.parse(skipManagedFields(JSON.stringify(value)));

test('cuts managedFields out of every item, and nothing else, whatever text the objects hold', () => {
  const pieces = fc.constantFrom('"', '\\', '[', ']', '{', '}', ',', ':', 'é', '\n', ',"managedFields":[', '"]');
  const text = fc.string({ unit: pieces });
  const labels = fc.dictionary(text, text, { noNullPrototype: true });
  const entry = fc.record({ manager: text, fieldsV1: fc.dictionary(text, fc.constant({})) });
  const item = fc.tuple(text, labels, fc.array(entry), fc.array(text));

  fc.assert(
    fc.property(fc.array(item), (items) => {
      const whole = items.map(([name, annotations, managedFields, finalizers]) => ({
        metadata: { name, annotations, managedFields, finalizers },
      }));
      const rest = items.map(([name, annotations, , finalizers]) => ({ metadata: { name, annotations, finalizers } }));
      expect(skipped({ items: whole })).toEqual({ items: rest });
    }),
    { seed: 1, numRuns: 300 },
  );
});

test.each([
  ['a label of that name', { name: 'a', labels: { app: 'b', managedFields: '[]' } }],
  ['a list with another inside', { name: 'a', managedFields: [{ fieldsV1: { 'f:x': [1] } }] }],
  ['a list of great length', { name: 'a', managedFields: Array(200_000).fill('f') }],
])('leaves %s whole', (_, metadata) => {
  expect(skipped({ metadata })).toEqual({ metadata });
});
