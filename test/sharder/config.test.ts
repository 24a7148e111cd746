import { readConfig } from '../../src/sharder/config';
import { COSTLY_FILES } from '../support/costly-files';
import { scratchFile } from '../support/scratch';

const YAML = `version: 1
namespace: sharding
webhook:
  serviceName: sharder
certificate:
  secretName: tls
`;
const REQUIRED = {
  version: 1,
  namespace: 'sharding',
  webhook: { serviceName: 'sharder' },
  certificate: { secretName: 'tls' },
};
const read = (content: string | Buffer) => readConfig(scratchFile('config', content));

test.each([
  ['YAML', YAML],
  ['JSON', JSON.stringify(REQUIRED)],
  ['JSON indented with tabs', JSON.stringify(REQUIRED, undefined, '\t')],
  ['YAML saved on Windows', `\ufeff${YAML.replaceAll('\n', '\r\n')}`],
  ["PowerShell's UTF-16", Buffer.from(`\ufeff${YAML}`, 'utf16le')],
])('%s is read, and gets the defaults', (_, content) => {
  expect(read(content)).toEqual({
    ...REQUIRED,
    logLevel: 'info',
    healthPort: 8081,
    webhook: { serviceName: 'sharder', port: 9443 },
    certificate: { secretName: 'tls', external: false, validitySeconds: 90 * 86_400 },
    leaseDurationSeconds: 15,
    sweepSeconds: 300,
    maxConcurrentWrites: 32,
    shutdownDelaySeconds: 5,
  });
});

test.each([
  ['nothing', '', 'the file is empty'],
  ['only a comment', '# to do\n', 'the file is empty'],
  ['a list', '- version: 1', 'the content is [{"version":1}]: expected object'],
  ['a later version', YAML.replace('1', '2'), 'version is 2: expected 1'],
  ['a missing field', YAML.replace('namespace: sharding', ''), 'namespace is missing'],
  ['a misspelt field', `${YAML}  secretname: tls`, 'certificate.secretname is not a known field'],
  ['a unit', `${YAML}sweepSeconds: 5m`, 'sweepSeconds is "5m": use a whole number from 1 to 86400 s'],
  ['a quoted number', `${YAML}healthPort: "80"`, 'healthPort is "80": use a whole number from 1 to 65535'],
  ['a validity past any date', `${YAML}  validitySeconds: 9000000000000`, 'validitySeconds is 9000000000000: use'],
  ['too many bytes', `${YAML}${'#'.repeat(65_536)}`, 'the file is larger than the limit of 64 KiB'],
  ...COSTLY_FILES.map(([what, cause, content]) => [what, content, cause]),
  ['a field set twice', `${YAML}namespace: other`, 'at line 7, "namespace: other": duplicated mapping key'],
  ['a tab', YAML.replace('  ', '\t'), 'at line 4, "\\tserviceName: sharder": tab characters must not be used'],
  ['a no-break space', YAML.replace(': ', ':\u00a0'), 'at line 1, "version:\\u{a0}1": replace the no-break space'],
  [
    'a Markdown fence',
    `\`\`\`yaml\n${YAML}\`\`\``,
    'not valid YAML or JSON at line 1, "```yaml": remove the Markdown fence',
  ],
  ['a comment in JSON', '// ours\n{\n"version": 1\n}', 'at line 1, "// ours": remove the comment'],
  ['Latin-1', Buffer.from(YAML.replace('tls', 'café'), 'latin1'), 'the file is not valid UTF-8'],
  ['two documents', `${YAML}---\n${YAML}`, 'the file has several documents: keep one'],
])('a file with %s is refused in one line', (_, content, message) => {
  expect(() => read(content)).toThrow(message);
  expect(() => read(content)).toThrow(/^bad config in .+$/);
});
