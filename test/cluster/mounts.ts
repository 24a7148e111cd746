/** Gives a process volumes at their real paths under /var/run, and a host name, in namespaces that nothing else sees. */
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';

export interface Mount {
  readonly source: string;
  readonly target: string;
  readonly readOnly: boolean;
}

/**
 * An empty tmpfs hides the machine's /var/run before anything is made there, and `-n` keeps mount from writing its own
 * table to /run. Every program is exec'd, so the container's process is the one that was started.
 */
const SCRIPT = `
pod_path=$PATH
PATH=/usr/bin:/bin:/usr/sbin:/sbin
hostname "$1"
shift
mount -n -t tmpfs none /var/run
while [ "$1" != -- ]; do
  if [ -d "$1" ]; then mkdir -p "$2"; elif [ ! -e "$2" ]; then mkdir -p "\${2%/*}" && touch "$2"; fi
  mount -n -o "$3" "$1" "$2"
  shift 3
done
shift
PATH=$pod_path
exec "$@"`;

function command(hostname: string, mounts: Mount[], argv: string[], namespaces = '-Urmu'): string[] {
  const outerFirst = mounts.toSorted((a, b) => a.target.length - b.target.length);
  const triples = outerFirst.flatMap(({ source, target, readOnly }) => [source, target, readOnly ? 'bind,ro' : 'bind']);
  return ['/usr/bin/unshare', namespaces, '/bin/sh', '-ec', SCRIPT, 'container', hostname, ...triples, '--', ...argv];
}

export const canBeMounted = (path: string): boolean => path.startsWith('/var/run/') || path === '/etc/hosts';

const isRoot = process.getuid?.() === 0;

/** Pods share the machine's network, so their own sysctl cannot open a low port. Why nothing else does, if so. */
export function lowPortObstacle(): string | undefined {
  const name = 'net.ipv4.ip_unprivileged_port_start';
  const isOpen = isRoot || Number(readFileSync(`/proc/sys/${name.replaceAll('.', '/')}`, 'utf8')) <= 443;
  return isOpen ? undefined : `a sidecar cannot listen on port 443: run "sudo sysctl ${name}=443"`;
}

let trial: { obstacle?: string } | undefined;

/** Why this machine cannot, if it cannot. */
export function mountObstacle(): string | undefined {
  if (!trial) {
    const [program, ...args] = command('trial', [], ['/bin/sh', '-c', ':']);
    const { status, stderr, error } = spawnSync(program, args, { encoding: 'utf8' });
    const obstacle =
      `in-cluster paths need user namespaces, and "unshare -Urmu" failed: ${error?.message ?? stderr.trim()}. ` +
      'On Ubuntu, run "sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0"';
    trial = status === 0 ? {} : { obstacle };
  }
  return trial.obstacle;
}

/** The command line that runs `argv` with these mounts. Many controllers elect their leader by the host name. */
export function withMounts(hostname: string, mounts: Mount[], argv: string[], lowPorts = false): string[] {
  const obstacle = mountObstacle();
  if (obstacle) throw new Error(obstacle);
  // In a user namespace, root would lose its right to the machine's low ports.
  return command(hostname, mounts, argv, lowPorts && isRoot ? '-mu' : undefined);
}
