import fc from 'fast-check';
import { byDepth, ringResources, selectorOf } from '../../../src/api/ring/topology';

const core = (resource: string) => ({ group: '', resource });

/** Each key is a main resource, and each letter of its value a resource that it controls. */
const resourcesOf = (owners: Record<string, string>) =>
  ringResources({
    resources: Object.entries(owners).map(([main, owned]) => ({
      ...core(main),
      controlledResources: [...owned].map(core),
    })),
  });

test.each([
  ['a chain', { a: 'b', b: 'c', c: 'd' }, 'A0 B1 C2 d3'],
  ['a chain listed bottom first', { b: 'c', a: 'b' }, 'A0 B1 c2'],
  ['unrelated resources', { a: '', b: '' }, 'A0 B0'],
  ['a child of owners at two depths', { a: 'bc', b: 'c' }, 'A0 B1 c2'],
  ['a resource that owns its own kind', { a: 'ab' }, 'A0 b1'],
  ['a cycle', { a: 'b', b: 'a' }, 'A0 B0'],
  ['a cycle within a chain', { a: 'b', b: 'c', c: 'bd' }, 'A0 B1 C1 d2'],
])('the depths of %s, main resources in capitals', (_, owners, expected) => {
  const shown = resourcesOf(owners).map((r) => (r.main ? r.resource.toUpperCase() : r.resource) + r.depth);
  expect(shown.join(' ')).toBe(expected);
});

test('namesakes in two groups are two resources', () => {
  const knative = { group: 'serving.knative.dev', resource: 'services' };
  expect(ringResources({ resources: [{ ...knative, controlledResources: [core('services')] }] })).toEqual([
    { ...knative, main: true, depth: 0 },
    { ...core('services'), main: false, depth: 1 },
  ]);
});

test('in any graph, an owner is above what it owns unless that owns it in turn', () => {
  const letter = fc.constantFrom(...'abcdef');
  const graphs = fc.dictionary(letter, fc.string({ unit: letter, maxLength: 3 }));

  const property = fc.property(graphs, (owners) => {
    const leadsTo = (from: string, to: string, steps = 6): boolean =>
      from === to || (steps > 0 && [...(owners[from] ?? '')].some((next) => leadsTo(next, to, steps - 1)));
    const resources = resourcesOf(owners);
    const depth = Object.fromEntries(resources.map(({ resource, depth }) => [resource, depth]));

    expect(resources).toHaveLength(new Set(Object.entries(owners).flat().join('')).size);
    expect(Object.values(depth)).toEqual(Object.values(depth).toSorted());
    for (const [owner, owned] of Object.entries(owners)) {
      for (const child of owned) expect(Math.sign(depth[child] - depth[owner])).toBe(leadsTo(child, owner) ? 0 : 1);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test('byDepth puts the top one first, and skips empty ones', () => {
  expect(byDepth(['c3', 'a0', 'b3'], (thing) => Number(thing[1]))).toEqual([['a0'], ['c3', 'b3']]);
});

describe('a sidecar ring', () => {
  const resources = [{ ...core('services'), controlledResources: [core('secrets')] }];
  const spec = {
    resources,
    members: { namespace: 'shards', workloads: [{ kind: 'Deployment', name: 'db', replicas: 3 } as const] },
    sidecar: {},
  };

  test("covers kube-system and the sharder's namespace", () => {
    expect(selectorOf(spec, 'sharding-system')).toEqual({});
  });
});
