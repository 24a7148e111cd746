/** With sizes of a few hundred bytes, small dumps take the way of long ones. */
import fc from 'fast-check';
import { dump } from 'js-yaml';
import { readObjects } from '../../../src/cli/input/objects';

const SIZES = { whole: 2048, part: 256, total: 1024 * 1024 };

async function partsOf(content: string | Buffer, chunk = 100, sizes = SIZES): Promise<unknown[][]> {
  const bytes = Buffer.from(content);
  async function* chunks() {
    for (let start = 0; start < bytes.length; start += chunk) yield bytes.subarray(start, start + chunk);
  }
  const parts = [];
  for await (const part of readObjects(chunks(), sizes)) parts.push(part);
  return parts;
}
const read = async (...args: Parameters<typeof partsOf>) => (await partsOf(...args)).flat();

const secret = (index: number, note = 'zoë 🔑') => ({
  apiVersion: 'v1',
  items: [note, { items: [1, 2] }],
  kind: 'Secret',
  metadata: { name: `s${index}`, annotations: { note } },
});
const SECRETS = Array.from({ length: 60 }, (_, index) => secret(index));
/** In kubectl's order of keys. */
const list = (items: object[]) => ({ apiVersion: 'v1', items, kind: 'List', metadata: { resourceVersion: '' } });
const untyped = (items: object[]) => items.map((item) => ({ ...item, apiVersion: undefined, kind: undefined }));
const json = (value: unknown) => `${JSON.stringify(value, undefined, 4)}\n`;
const yaml = (value: unknown) => dump(value, { noArrayIndent: true, noRefs: true, skipInvalid: true });
const halves = (items: object[]) => [items.slice(0, 30), items.slice(30)].map(list);

const FORMS = Object.entries<(items: object[]) => string | Buffer>({
  "kubectl's JSON": (items) => json(list(items)),
  "kubectl's YAML": (items) => yaml(list(items)),
  "kubectl's KYAML": (items) =>
    `---\n{\n  apiVersion: "v1",\n  items: [${items.map((item) => JSON.stringify(item)).join(', ')}],\n  kind: "List",\n}\n`,
  'JSON on one line': (items) => JSON.stringify(list(items)),
  'JSON Lines': (items) => items.map((item) => JSON.stringify(item)).join('\n'),
  'a JSON array': json,
  'a YAML sequence': yaml,
  'YAML with indented items': (items) => dump(list(items), { noRefs: true }),
  'YAML with comments': (items) => `# ours\n---\n${yaml(list(items)).replace('items:\n', 'items: # all\n\n# first\n')}`,
  'YAML documents': (items) => items.map(yaml).join('---\n'),
  'two YAML Lists': (items) => halves(items).map(yaml).join('---\n'),
  'two JSON Lists': (items) => halves(items).map(json).join(''),
  'a typed JSON list': (items) => json({ kind: 'SecretList', apiVersion: 'v1', metadata: {}, items: untyped(items) }),
  'a typed YAML list': (items) => yaml({ kind: 'SecretList', apiVersion: 'v1', items: untyped(items) }),
  "PowerShell's UTF-16": (items) => Buffer.from(`\ufeff${yaml(list(items)).replaceAll('\n', '\r\n')}`, 'utf16le'),
});

test.each(FORMS)('%s is read in parts', async (form, write) => {
  // A byte at a time splits every character, and the byte order mark.
  const parts = await partsOf(write(SECRETS), /UTF-16|Lines/.test(form) ? 1 : 13);
  expect(parts.flat()).toEqual(SECRETS);
  expect(Math.max(...parts.map(({ length }) => length))).toBeLessThan(20);
});

test('no text in an object is taken for a place to cut', async () => {
  const marks = ['\n', '\n- ', '\n---\n', '"', "'", '\\', '}', ']', '{', '[', ',', 'items:', '# ', ' ', 'x'];
  const note = fc.array(fc.constantFrom(...marks), { maxLength: 8 }).map((parts) => parts.join(''));
  const notes = fc.array(note, { minLength: 40, maxLength: 50 });
  const property = fc.asyncProperty(notes, fc.constantFrom(...FORMS), fc.nat(500), async (texts, [, write], chunk) => {
    const items = texts.map((text, index) => secret(index, text));
    expect(await read(write(items), chunk + 20)).toEqual(items);
  });
  await fc.assert(property, { numRuns: 200 });
});

test.each(["kubectl's YAML", "kubectl's JSON", 'YAML documents', 'two YAML Lists', 'two JSON Lists'])(
  'an error late in %s names the line of the file',
  async (form) => {
    const lines = String(new Map(FORMS).get(form)!(SECRETS)).split('\n');
    const index = lines.findIndex((line) => line.includes('s55'));
    lines[index] = `\u00a0${lines[index]}`;
    await expect(read(lines.join('\n'))).rejects.toThrow(`line ${index + 1} has a no-break space`);
  },
);

const LARGE = [...SECRETS, secret(60, 'x'.repeat(2048)), ...SECRETS];

test.each([
  ['a large object in JSON', json(list(LARGE)), 'an object is larger than the limit of 2 KiB'],
  ['a large object in YAML', yaml(list(LARGE)), 'an object is larger than the limit of 2 KiB'],
  ['JSON that is cut off', json(list(SECRETS)).slice(0, -300), 'is not valid YAML or JSON'],
  ['Lists joined without ---', yaml(list(SECRETS)).repeat(2), 'put "---" between documents'],
  ['UTF-16 without a mark', Buffer.from(yaml(list(SECRETS)), 'utf16le'), 'UTF-16 without a byte order mark'],
  [
    'Latin-1 in a late part',
    Buffer.from(yaml([...SECRETS.map((_, i) => secret(i, 'a')), secret(60, 'café')]), 'latin1'),
    'not valid UTF-8',
  ],
  ['a last character that is cut short', Buffer.from('note: é').subarray(0, -1), 'not valid UTF-8'],
  ['a late kind', json({ items: untyped(SECRETS), kind: 'SecretList' }), 'does not state its own before them'],
  ['an anchor in an early item', dump(list([...SECRETS, SECRETS[0]])), 'the items of a List cannot share anchors'],
])('%s is refused', (_, content, cause) => expect(read(content)).rejects.toThrow(cause));

test('a stream past the limit on its size is refused', async () => {
  const reading = read(json(list(SECRETS)), 100, { ...SIZES, total: 4096 });
  await expect(reading).rejects.toThrow('the file is larger than the limit of 4 KiB');
});

test('the parts of a dump share one limit on aliases', async () => {
  const document = `---\n- &a [${'1,'.repeat(200)}]\n- [${'*a,'.repeat(200)}]\n`;
  await expect(read(document.repeat(30))).rejects.toThrow('aliases expand to more than the limit');
});
