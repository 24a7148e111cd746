/** Prints a suggestion as props of `ControllerRing`. They need no import but `ShardingKey`. */
import type { GroupResource } from '../../api/ring/schema';
import type { Suggestion } from './suggestion';

/** Whatever a Kubernetes name cannot contain is escaped. */
const literal = (text: string): string =>
  `'${text.replace(/[^\w.-]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)}'`;

const apiResource = ({ group, resource }: GroupResource) =>
  `{ apiGroup: ${literal(group)}, resourceType: ${literal(resource)} }`;

function block(open: string, lines: readonly string[], close: string): string[] {
  return lines.length === 0 ? [`${open}${close},`] : [open, ...lines.map((line) => `  ${line}`), `${close},`];
}

/** On one line if it has one item. */
function list(name: string, items: readonly string[] | undefined): string[] {
  if (!items) return [];
  if (items.length === 1) return [`${name}: [${items[0]}],`];
  return block(
    `${name}: [`,
    items.map((item) => `${item},`),
    ']',
  );
}

export function asTypeScript({ key, resources, sidecar }: Pick<Suggestion, 'key' | 'resources' | 'sidecar'>): string[] {
  if (!resources || !sidecar) return [];
  const entries = resources.flatMap((main) => {
    const resource = `resource: ${apiResource(main)}${main.shared ? ', shared: true' : ''}`;
    const controls = list('controls', main.controlledResources?.map(apiResource));
    return controls.length > 0 ? block('{', [`${resource},`, ...controls], '}') : `{ ${resource} },`;
  });
  const lease = sidecar.leaderElectionLease;
  const options = [
    ...(lease
      ? [`leaderElectionLease: { namespace: ${literal(lease.namespace)}, name: ${literal(lease.name)} },`]
      : []),
    ...(sidecar.electsLeader === undefined ? [] : [`electsLeader: ${sidecar.electsLeader},`]),
    ...list('passedLeases', sidecar.passedLeases?.map(literal)),
    ...list('sharedNamespaces', sidecar.sharedNamespaces?.map(literal)),
    ...list('clusterScopedWrites', sidecar.clusterScopedWrites?.map(apiResource)),
    ...list(
      'sharedWrites',
      sidecar.sharedWrites?.map((one) => `{ resource: ${apiResource(one)}, namespace: ${literal(one.namespace)} }`),
    ),
    ...(sidecar.crossNamespaceWrites ? ['crossNamespaceWrites: true,'] : []),
  ];
  return [
    ...(key ? ['key: ShardingKey.OBJECT,'] : []),
    ...block('resources: [', entries, ']'),
    ...block('sidecar: {', options, '}'),
  ];
}
