/** Controllers that would do harm as shards, mostly outside the cluster, where no sidecar sees it. Each is known from its source. */
import type { IConstruct } from 'constructs';
import { refuse } from '../internal/props';
import { type ContainerManifest, settingsOf } from '../workload/manifest';

const UNSHARDED = 'run it unsharded';

/** By the last part of the image's name. It fits if it has a flag or a variable for each pattern in `unless`. */
const MISFITS = new Map<string, { readonly harm: string; readonly fix: string; readonly unless?: RegExp[] }>([
  [
    'external-dns',
    {
      harm: "each shard would delete the others' DNS records",
      fix: `give it --policy=upsert-only, or ${UNSHARDED}`,
      unless: [/(upsert|create)-only$/],
    },
  ],
  [
    'aws-load-balancer-controller',
    { harm: "each shard would remove the others' rules from a shared load balancer or security group", fix: UNSHARDED },
  ],
  [
    'kube-controller-manager',
    {
      harm: "it would compete for the control plane's own Lease",
      fix: 'give it a --leader-elect-resource-name of its own',
      unless: [/^--leader-elect(=false|-resource-name(?!=kube-controller-manager$))/],
    },
  ],
  [
    'external-secrets',
    {
      harm: "it goes by the ExternalSecrets and PushSecrets of all namespaces, so each shard would undo the others' work",
      fix: "set the chart's processClusterExternalSecret, processClusterPushSecret and processPushSecret to false",
      unless: ['cluster-external-secret', 'cluster-push-secret', 'push-secret'].map(
        (name) => new RegExp(`^--enable-${name}-reconciler=false$`),
      ),
    },
  ],
  [
    'source-controller',
    {
      harm: 'each shard stores only its own artifacts, and its Service would reach any',
      fix: 'give it a variable POD_IP from status.podIP, and --storage-adv-addr=$(POD_IP):9090',
      unless: [/^--storage-adv-addr=\[?\$\(/],
    },
  ],
  ['velero', { harm: "it copies its own pod's settings into Jobs, which have no sidecar", fix: UNSHARDED }],
]);

export function checkNoKnownMisfit(scope: IConstruct, controller: ContainerManifest): void {
  const name = controller.image?.split('@')[0]?.split('/').at(-1)?.split(':')[0] ?? '';
  const misfit = MISFITS.get(name);
  const settings = settingsOf(controller);
  if (!misfit || misfit.unless?.every((pattern) => settings.some((setting) => pattern.test(setting)))) return;
  refuse(scope, `${name} does not fit a sidecar ring, as ${misfit.harm}: ${misfit.fix}`);
}
