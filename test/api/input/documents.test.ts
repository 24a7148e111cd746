import fc from 'fast-check';
import { readDocuments } from '../../../src/api/input/documents';

const YAML = 'kind: Namespace\nmetadata:\n  name: zoë\n';
const OBJECT = { kind: 'Namespace', metadata: { name: 'zoë' } };
const MARK = '\ufeff';
const JSON_TEXT = JSON.stringify(OBJECT);
const read = (content: string | Buffer) => readDocuments(Buffer.from(content));

test.each([
  ['UTF-8', YAML],
  ['UTF-8 with a byte order mark', MARK + YAML],
  ['UTF-16LE with a byte order mark', Buffer.from(MARK + YAML, 'utf16le')],
  ['UTF-16BE with a byte order mark', Buffer.from(MARK + YAML, 'utf16le').swap16()],
  ['JSON in UTF-16 with a byte order mark', Buffer.from(MARK + JSON_TEXT, 'utf16le')],
  ['empty documents', `---\n---\n${YAML}---\n`],
  ['a List', JSON.stringify({ kind: 'List', items: [OBJECT] })],
  ['a typed list', JSON.stringify({ kind: 'NamespaceList', items: [{ metadata: OBJECT.metadata }] })],
])('it reads %s', (_, content) => expect(read(content)).toEqual([OBJECT]));

test.each([
  ['YAML files with a byte order mark each', `${MARK}${YAML}---\n${MARK}${YAML}`],
  ['JSON files', `${JSON_TEXT}\n${JSON_TEXT}\n`],
])('it reads concatenated %s', (_, content) => expect(read(content)).toEqual([OBJECT, OBJECT]));

test('JSON is read as JSON.parse reads it', () => {
  const values = fc.dictionary(fc.string({ unit: 'binary' }), fc.jsonValue({ stringUnit: 'binary', maxDepth: 4 }));
  const property = fc.property(values, fc.constantFrom('', '  ', '\t'), (value, indent) => {
    const text = JSON.stringify({ '<<': { merged: true }, value }, undefined, indent);
    expect(JSON.stringify(read(text))).toBe(JSON.stringify([JSON.parse(text)]));
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test.each(['utf8', 'utf16le'] as const)('a replacement character in %s is kept', (encoding) => {
  expect(read(Buffer.from(`${MARK}note: \ufffd`, encoding))).toEqual([{ note: '\ufffd' }]);
});

const ASCII = YAML.replace('ë', 'e');
const NOT_UTF_8 =
  /^the file is not valid UTF-8, .*Latin-1 or UTF-16 without a byte order mark: save the file as UTF-8$/;
const NO_MARK = /^line 1 has a NUL byte, .*UTF-16 without a byte order mark: save the file as UTF-8$/;

test.each([
  ['UTF-16LE without a byte order mark', Buffer.from(ASCII, 'utf16le'), NO_MARK],
  ['UTF-16BE without a byte order mark', Buffer.from(ASCII, 'utf16le').swap16(), NO_MARK],
  ['UTF-16 without a byte order mark, and not in ASCII', Buffer.from(YAML, 'utf16le'), NOT_UTF_8],
  ['Latin-1', Buffer.from(YAML, 'latin1'), NOT_UTF_8],
  ['UTF-16 that is cut short', Buffer.from(MARK + YAML, 'utf16le').subarray(0, -1), /^the file is not valid UTF-16LE/],
  ['a no-break space', YAML.replace('  name', '\u00a0 name'), /^line 3 has a no-break space/],
  ['a Markdown fence', `\`\`\`yaml\n${YAML}\`\`\``, /^line 1 is a Markdown fence/],
  ['documents without a separator', YAML + YAML, /^line 4 .*put "---" between documents/],
])('it refuses %s, and names the cause', (_, content, message) => {
  expect(() => read(content)).toThrow(message);
});

test.each(['password: hunter2\n\tbad: [', 'password: *hunter2', 'password: !hunter2', 'password: !hunter2!x'])(
  'the syntax error of %j does not quote the file, which may hold Secrets',
  (content) => expect(() => read(content)).toThrow(/^line \d is not valid YAML or JSON: (?![^]*hunter2)/),
);

test.each([
  ['JSON', (depth: number) => `${'{"a":'.repeat(depth)}1${'}'.repeat(depth)}`],
  ['YAML', (depth: number) => Array.from({ length: depth }, (_, i) => `${' '.repeat(i)}a:`).join('\n')],
])('%s may nest 100 levels, and no more', (_, nested) => {
  expect(read(nested(100))).toHaveLength(1);
  expect(() => read(nested(101))).toThrow('deeper than the limit of 100 levels');
});

test('aliases may stand for 1,000,000 values, and no more', () => {
  const million = `a: &a [${'1,'.repeat(999)}]\nb: [${'*a,'.repeat(1000)}]\nc: &c 1\n`;
  expect(read(million)).toHaveLength(1);
  expect(() => read(`${million}d: *c`)).toThrow('more than the limit of 1,000,000 values');
});
