/** Controllers that would do harm as shards, mostly outside the cluster, where no sidecar sees it. Each is known from its source. */
import type { IConstruct } from 'constructs';
import { refuse } from '../internal/props';
import { type ContainerManifest, settingsOf } from '../workload/manifest';

const UNSHARDED = 'run it unsharded';

/** By the last part of the image's name. */
const MISFITS = new Map<string, { readonly harm: string; readonly fix: string; readonly unless?: RegExp }>([
  [
    'external-dns',
    {
      harm: "each shard would delete the others' DNS records",
      fix: `give it --policy=upsert-only, or ${UNSHARDED}`,
      unless: /(upsert|create)-only$/,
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
      unless: /^--leader-elect(=false|-resource-name(?!=kube-controller-manager$))/,
    },
  ],
  ['velero', { harm: "it copies its own pod's settings into Jobs, which have no sidecar", fix: UNSHARDED }],
]);

export function checkNoKnownMisfit(scope: IConstruct, controller: ContainerManifest): void {
  const name = controller.image?.split('@')[0]?.split('/').at(-1)?.split(':')[0] ?? '';
  const misfit = MISFITS.get(name);
  if (!misfit || settingsOf(controller).some((setting) => misfit.unless?.test(setting))) return;
  refuse(scope, `${name} does not fit a sidecar ring, as ${misfit.harm}: ${misfit.fix}`);
}
