import * as z from 'zod';
import { quote, validate } from '../../src/api/validation';

const loop: any = { name: 'loop' };
loop.self = loop;

test.each([
  ['text', 'two\nlines', '"two\\nlines"'],
  ['what cannot be seen', 'a b\u00a0c\u200b', '"a b\\u{a0}c\\u{200b}"'],
  ['nothing', undefined, 'undefined'],
  ['a number that JSON lacks', NaN, 'NaN'],
  ['a big integer', 3n, '3n'],
  ['a function', function build() {}, '[Function: build]'],
  ['a cycle', loop, "<ref *1> { name: 'loop', self: [Circular *1] }"],
  ['too much', 'x'.repeat(500), `"${'x'.repeat(99)}…`],
])('quote shows %s on one short line', (_, value, shown) => expect(quote(value)).toBe(shown));

test('one line names every bad field', () => {
  const schema = z.strictObject({ name: z.string(), ports: z.array(z.int('use a whole number')) });
  expect(() => validate(schema, { ports: [80, 'http'], 'my key': 1 }, 'web')).toThrow(
    new Error(
      'web.name is missing; web.ports[1] is "http": use a whole number; web["my key"] is not a known field: leave it out',
    ),
  );
});
