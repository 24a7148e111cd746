import { type LabelSelector, matchesSelector, parseSelector } from '../../src/api/selector';
import { coveredNamespaces } from '../../src/api/ring/topology';

const NAMESPACES = { prod: { env: 'prod', tier: 'web' }, dev: { env: 'dev' }, blank: { env: '' }, bare: undefined };
const where = (key: string, operator: any, ...values: string[]) => ({ matchExpressions: [{ key, operator, values }] });

test.each<[LabelSelector, string]>([
  [{}, 'prod dev blank bare'],
  [{ matchLabels: { env: 'prod' } }, 'prod'],
  [{ matchLabels: { env: '' } }, 'blank'],
  [{ matchLabels: { env: 'dev', tier: 'web' } }, ''],
  [where('env', 'In', 'prod', 'dev'), 'prod dev'],
  [where('env', 'NotIn', 'prod'), 'dev blank bare'],
  [where('env', 'Exists'), 'prod dev blank'],
  [where('env', 'DoesNotExist'), 'bare'],
  [where('constructor', 'Exists'), ''],
  [{ matchLabels: { env: 'dev' }, ...where('tier', 'Exists') }, ''],
])('%j selects "%s"', (selector, names) => {
  const selected = Object.entries(NAMESPACES).filter(([, labels]) => matchesSelector(selector, labels));
  expect(selected.map(([name]) => name).join(' ')).toBe(names);
});

test.each<[LabelSelector | undefined, string[]]>([
  [undefined, ['team', 'default']],
  [{ matchLabels: { env: 'prod' } }, ['team']],
  [where('kubernetes.io/metadata.name', 'In', 'kube-system', 'sharding', 'team'), ['team']],
])("a ring with the selector %j covers neither kube-system nor the sharder's namespace", (selector, covered) => {
  const labelsOf = (name: string) => ({ 'kubernetes.io/metadata.name': name, env: name === 'default' ? '' : 'prod' });
  const covers = (name: string) => matchesSelector(coveredNamespaces(selector, 'sharding'), labelsOf(name));
  expect(['kube-system', 'sharding', 'team', 'default'].filter(covers)).toEqual(covered);
});

test.each([
  ['', true],
  ['app=web, tier == front', true],
  ['app=web,tier!=front', false],
  ['example.com/absent!=a,!example.com/absent,app', true],
  ['tier in (back, front),app notin (db)', true],
  ['tier notin (back,front)', false],
  ['app=', false],
])('the selector %j, as text, matches: %s', (text, expected) => {
  expect(matchesSelector(parseSelector(text), { app: 'web', tier: 'front' })).toBe(expected);
});

test.each(['a=b=c', 'a in b', '!a=b', 'a,'])('%j is no selector', (text) => {
  expect(() => parseSelector(text)).toThrow('is not a label selector');
});
