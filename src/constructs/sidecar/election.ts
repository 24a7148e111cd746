/** What a controller's flags and variables say of its leader election. */
import type { IConstruct } from 'constructs';
import { type SidecarSpec, electsLeader } from '../../api/ring/sidecar';
import { quote } from '../../api/validation';
import { refuse } from '../internal/props';
import { type ContainerManifest, settingsOf } from '../workload/manifest';

/** Such as `--leader-elect`, `--disable-ha` or `LEADER_ELECTION_ENABLED=false`, and not `--leader-election-id`. */
const SWITCH =
  /(?:^|[-_])(?:(?:enable|disable|no)[-_])?(?:leader[-_]?elect(?:ion)?(?:[-_](?:en|dis)abled?)?|(?<=able[-_])ha)(?:=(true|false|[01]))?$/i;

function turnsOff(setting: string): boolean {
  const [name, value = 'true'] = SWITCH.exec(setting) ?? [];
  return name !== undefined && /disable|^[-_]?no[-_]/i.test(name) === /true|1/i.test(value);
}

/** Whether the manifest bears out that the controller elects a leader. */
export const showsElection = (controller: ContainerManifest): boolean =>
  settingsOf(controller).some((setting) => /leader[-_]?elect/i.test(setting));

export function checkElection(scope: IConstruct, controller: ContainerManifest, spec: SidecarSpec): void {
  const who = `container ${quote(controller.name)}`;
  const settings = settingsOf(controller);
  if (settings.some((text) => text.includes('CoordinatedLeaderElection=true'))) {
    refuse(scope, `${who} turns CoordinatedLeaderElection on, under which only one replica ever leads: turn it off`);
  }
  const off = electsLeader(spec) ? settings.find(turnsOff) : undefined;
  if (!off) return;
  refuse(
    scope,
    `${who} has ${quote(off)}, but the ring says that it elects a leader, so several replicas would work at once: turn ` +
      'its leader election on, or leave out sidecar.electsLeader and sidecar.leaderElectionLease. Many charts turn it on ' +
      'only for several replicas',
  );
}
