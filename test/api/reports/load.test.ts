import { LOAD_ANNOTATION } from '../../../src/api/labels';
import { loadAnnotation, parseLoadReport, ratesOf } from '../../../src/api/reports/load';

test('a report of 10,000 namespaces with the longest names stays small, and loses none of the work', () => {
  const names = Array.from({ length: 10_000 }, (_, index) => `${index}`.padStart(63, 'x'));
  const rates = new Map(names.map((name, index) => [name, index < 3 ? 1 / 3 : 0.001]));
  const text = loadAnnotation({ endedAt: new Date(0), rates })[LOAD_ANNOTATION];
  expect(text.length).toBeLessThan(4096);
  const read = ratesOf(
    parseLoadReport(text),
    names.map((name) => ({ name, objects: 2 })),
  );
  expect(read.get(names[0])).toBeCloseTo(1 / 3);
  expect(read.get(names[9999])).toBeCloseTo(0.001, 5);
});

test('a namespace may be called "constructor"', () => {
  const report = parseLoadReport('{"until":"","busiest":{},"rest":1}');
  expect(ratesOf(report, [{ name: 'constructor', objects: 1 }]).get('constructor')).toBe(1);
});

test.each([
  ['{', 'not JSON'],
  ['null', 'report is null'],
  ['{"until":"","busiest":{"shop":-1},"rest":0}', 'report.busiest.shop is -1'],
  ['{"until":"","busiest":{"shop":1e300},"rest":0}', 'report.busiest.shop is 1e+300'],
  ['['.repeat(9000), 'more than 8192 characters'],
])('a malformed report names its cause (%#)', (text, cause) => {
  expect(() => parseLoadReport(text)).toThrow(cause);
});
