import { ControllerRing, ControllerRingCrd, ShardedController, Sharder } from '../../../src';
import { paas } from '../paas';
import { expectRefusal } from '../refusal';

test.each<[string, string, (app: ReturnType<typeof paas>) => unknown]>([
  ['system/Sharder is a Sharder already', 'share it', ({ chart }) => new Sharder(chart, 'Second')],
  [
    'name is "paas", as is that of paas/Ring',
    'give one another name',
    ({ chart, sharder }) => new ControllerRing(chart, 'Second', { sharder, name: 'paas', resources: [] }),
  ],
  [
    'paas/Controller already deploys paas-system/paas',
    'give one another name',
    ({ chart, ring, code }) => new ShardedController(chart, 'Second', { ring, code }),
  ],
  [
    'namespace is "web", but ring paas has members in "paas-system"',
    'use one for all',
    ({ chart, ring, code }) => new ShardedController(chart, 'Second', { ring, code, namespace: 'web' }),
  ],
  ['system/Sharder/Crd emits the CRD', 'createCrd: false', ({ chart }) => new ControllerRingCrd(chart, 'Second')],
  ['namespace is missing', '', ({ chart }) => Sharder.fromAttributes(chart, 'Second', {} as any)],
])('a second construct is refused: %s', (value, fix, add) => {
  expectRefusal(() => add(paas()), 'paas/Second', value, fix);
});

test('apps in one process share nothing', () => {
  const [first, second] = [paas(), paas()];
  expect(second.all('Namespace')).toHaveLength(2);
  expect(second.all()).toEqual(first.all());
});

test("the App has no children but the user's charts", () => {
  const { app } = paas();
  app.synthYaml();
  expect(app.node.children.map(({ node }) => node.id)).toEqual(['system', 'paas']);
});

test("the App's metadata can be printed as JSON", () => {
  expect(() => JSON.stringify(paas().app.node.metadata)).not.toThrow();
});
