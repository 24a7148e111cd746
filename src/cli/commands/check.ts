import { Command } from 'commander';
import type { StoredRing } from '../../api/ring/schema';
import { checkCertificate, checkCrd, checkLeader } from '../checks/install';
import { checkPods } from '../checks/pods';
import { checkLeases, checkPermissions, checkReady, checkStrays } from '../checks/ring';
import { checkNamespaces, checkNativeSidecars, checkObserver, checkShards, checkWrites } from '../checks/sidecar';
import { checkWebhook } from '../checks/webhook';
import type { Cluster } from '../cluster';
import { type Definition, globalsOf, print, withCluster } from '../command';
import { explainError } from '../errors';
import type { RingKind } from '../kinds';
import type { RingWithStatus } from '../ring';
import { counted, paint, printable } from '../terminal';

interface Outcome {
  readonly ring?: string;
  readonly check: string;
  readonly ok: boolean;
  readonly message: string;
}

/** A check resolves with what it saw. It fails by throwing, whether it found a fault or could not run. */
type Check = (cluster: Cluster, ring: RingWithStatus) => Promise<string>;

const checksFor = ({ labelsObjects, hasSidecars, hasMap, observes }: RingKind): Record<string, Check> => ({
  ready: checkReady,
  permissions: checkPermissions,
  ...(labelsObjects && { webhook: checkWebhook, certificate: checkCertificate }),
  ...(labelsObjects && { leases: checkLeases }),
  ...(labelsObjects && { pods: checkPods, strays: checkStrays }),
  ...(hasSidecars && { 'native-sidecars': checkNativeSidecars }),
  ...(observes && { sidecars: checkObserver }),
  ...(hasMap && { shards: checkShards, namespaces: checkNamespaces, writes: checkWrites }),
});

export const check = (): Definition => [
  new Command('check')
    .description(
      'test the CRD, the leader, and each ring: its permissions, its shards, and its webhook or its sidecars',
    )
    .argument('[ring]', 'one ring, in place of all')
    .action((ring: string | undefined, _: object, command: Command) =>
      withCluster(command, async (cluster) => {
        const checks: Outcome[] = [];
        for await (const outcome of runChecks(cluster, ring)) {
          checks.push(outcome);
          if (!globalsOf(command).output) print(command, outcome, describe);
        }
        const failed = checks.filter(({ ok }) => !ok).length;
        print(command, { ok: failed === 0, checks }, () => []);
        if (failed > 0) throw new Error(`${counted(failed, 'check')} of ${checks.length} failed`);
      }),
    ),
  'shardctl check',
  'shardctl check paas-controller -o json',
];

const attempt = (name: string, run: () => Promise<string>): Promise<Outcome> =>
  run().then(
    (message) => ({ check: name, ok: true, message }),
    (error: unknown) => ({ check: name, ok: false, message: explainError(error) }),
  );

async function* runChecks(cluster: Cluster, name: string | undefined): AsyncGenerator<Outcome> {
  yield attempt('crd', () => checkCrd(cluster));
  yield attempt('leader', () => checkLeader(cluster));
  let rings: StoredRing[] = [];
  yield attempt('rings', async () => {
    rings = await cluster.storedRings(name);
    return rings.map(({ metadata }) => metadata.name).join(', ');
  });
  for (const stored of rings) {
    const ring = stored.metadata.name;
    try {
      const resolved = await cluster.resolve(stored);
      for (const [title, run] of Object.entries(checksFor(resolved.kind))) {
        yield { ring, ...(await attempt(title, () => run(cluster, resolved))) };
      }
    } catch (error) {
      yield { ring, check: 'ready', ok: false, message: explainError(error) };
    }
  }
}

function describe({ ring, check: title, ok, message }: Outcome): string[] {
  return [
    `${ok ? paint('green', 'ok  ') : paint('red', 'FAIL')} ${printable(`${ring ? `${ring}/` : ''}${title}: ${message}`)}`,
  ];
}
