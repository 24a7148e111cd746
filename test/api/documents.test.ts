import { readDocuments } from '../../src/api/documents';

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

test.each(['utf8', 'utf16le'] as const)('a replacement character in %s is kept', (encoding) => {
  expect(read(Buffer.from(`${MARK}note: \ufffd`, encoding))).toEqual([{ note: '\ufffd' }]);
});

const NO_MARK = /^line 1 has a NUL byte, .*UTF-16 without a byte order mark: save the file as UTF-8$/;

test.each([
  ['UTF-16LE without a byte order mark', Buffer.from(YAML, 'utf16le'), NO_MARK],
  ['UTF-16BE without a byte order mark', Buffer.from(YAML, 'utf16le').swap16(), NO_MARK],
  ['a no-break space', YAML.replace('  name', '\u00a0 name'), /^line 3 has a no-break space/],
  ['documents without a separator', YAML + YAML, /^line 4 .*put "---" between documents/],
])('it refuses %s, and names the line and the cause', (_, content, message) => {
  expect(() => read(content)).toThrow(message);
});

test('a syntax error does not quote the file, which may hold Secrets', () => {
  expect(() => read('password: hunter2\n\tbad: [')).toThrow(/^line \d is not valid YAML or JSON: (?![^]*hunter2)/);
});
