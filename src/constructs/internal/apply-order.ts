/**
 * Puts files and objects in the order that `kubectl apply` needs.
 *
 * cdk8s turns a dependency between two charts into one for each pair of their objects, and goes through all of them
 * again for every chart that it writes. So a dependency is added only where something would otherwise be out of order.
 */
import { type ApiObject, Chart, DependencyGraph } from 'cdk8s';
import type { IConstruct } from 'constructs';

interface Wish {
  readonly later: ApiObject;
  readonly earlier: () => ApiObject | undefined;
}

type Needs = Map<Chart, Set<Chart>>;

const wishesByApp = new WeakMap<IConstruct, Wish[]>();

/** `earlier` is asked for at synth, so it may be made after this call. */
export function comesAfter(later: ApiObject, earlier: Wish['earlier']): void {
  const { root } = later.node;
  const known = wishesByApp.get(root);
  const wishes = known ?? [];
  wishes.push({ later, earlier });
  if (known) return;

  wishesByApp.set(root, wishes);
  let arranged = 0;
  // Validation is the only hook that runs before synth. It runs again for each chart.
  root.node.addValidation({
    validate() {
      if (arranged < wishes.length) arrange(root, wishes);
      arranged = wishes.length;
      return [];
    },
  });
}

function arrange(root: IConstruct, wishes: readonly Wish[]): void {
  const needs = statedNeeds(root);
  const pairs: (readonly [Chart, Chart])[] = [];
  const inChart = new Map<Chart, (readonly [ApiObject, ApiObject])[]>();
  for (const { later, earlier: find } of wishes) {
    const earlier = find();
    if (earlier?.chart === later.chart) {
      const known = inChart.get(later.chart) ?? [];
      known.push([later, earlier]);
      inChart.set(later.chart, known);
    } else if (earlier && !reaches(needs, earlier.chart, later.chart)) {
      link(needs, later.chart, earlier.chart);
      pairs.push([later.chart, earlier.chart]);
    }
  }
  for (const [chart, objects] of inChart) arrangeObjects(chart, objects);

  // The first is added in any case, as files are numbered only if some chart depends on another.
  for (let missing = pairs.slice(0, 1); missing.length > 0;) {
    for (const [later, earlier] of missing) later.addDependency(earlier);
    const position = new Map(new DependencyGraph(root.node).topology().map((each, index) => [each, index]));
    missing = pairs.filter(([later, earlier]) => (position.get(later) ?? 0) < (position.get(earlier) ?? 0));
  }
}

/** A chart without dependencies inside is written in the order of its tree. Any one of them can upset all of that. */
function arrangeObjects(chart: Chart, pairs: readonly (readonly [ApiObject, ApiObject])[]): void {
  const all = chart.node.findAll();
  const position = new Map(all.map((each, index) => [each, index]));
  const isUpset =
    all.some(({ node }) => node.dependencies.some((dependency) => position.has(dependency))) ||
    pairs.some(([later, earlier]) => (position.get(later) ?? 0) < (position.get(earlier) ?? 0));
  if (isUpset) for (const [later, earlier] of pairs) later.addDependency(earlier);
}

/** What cdk8s is about to infer from the app's own dependencies. It is added now, because it changes the order. */
function statedNeeds(root: IConstruct): Needs {
  const needs: Needs = new Map();
  for (const construct of root.node.findAll()) {
    const nested = Chart.isChart(construct) ? construct.node.children.filter((child) => Chart.isChart(child)) : [];
    for (const dependency of [...nested, ...construct.node.dependencies]) {
      const [from, to] = [Chart.of(construct), Chart.of(dependency)];
      if (from === to) continue;
      from.addDependency(to);
      link(needs, from, to);
    }
  }
  return needs;
}

function link(needs: Needs, from: Chart, to: Chart): void {
  needs.set(from, (needs.get(from) ?? new Set<Chart>()).add(to));
}

function reaches(needs: Needs, from: Chart, to: Chart): boolean {
  const found = new Set([from]);
  for (const chart of found) for (const next of needs.get(chart) ?? []) found.add(next);
  return found.has(to);
}
