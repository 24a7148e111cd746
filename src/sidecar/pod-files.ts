/** The sidecar's two emptyDirs. They outlast a restart of its container, and end with the pod. */
import { appendFileSync, existsSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { API_SERVER_NAMES, HOSTS_FILE, SIDECAR_PATHS } from '../api/config/sidecar';
import type { Issued } from '../runtime/certificate';
import type { Entry, Journal } from './journal';
import type { Settings } from './settings';

const { state, controllerAccount, serviceAccount, token } = SIDECAR_PATHS;

/** An entry is a line. One that a crash cut short was never acted on. */
export function podJournal(folder: string = state): Journal {
  const file = join(folder, 'journal');
  const lines = existsSync(file) ? readFileSync(file, 'utf8').split('\n').slice(0, -1) : [];
  replace(file, lines.map((line) => `${line}\n`).join(''), 0o600);
  return {
    earlier: lines.map((line) => JSON.parse(line) as Entry),
    append: (entry) => appendFileSync(file, `${JSON.stringify(entry)}\n`),
  };
}

/** The same for the pod's whole life, as a controller reads `ca.crt` once. */
export function podCertificate(issue: () => Issued): Issued {
  const file = join(state, 'certificate.json');
  if (!existsSync(file)) replace(file, JSON.stringify(issue()), 0o600);
  return JSON.parse(readFileSync(file, 'utf8')) as Issued;
}

/** Fills what the controller has for its service-account folder. The token is a link, so that it still rotates. */
export function writeControllerAccount({ namespace, address }: Settings, ca: string): void {
  // The cluster's CA stays, as some controllers verify other servers with this file.
  replace(join(controllerAccount, 'ca.crt'), ca + readFileSync(join(serviceAccount, 'ca.crt'), 'utf8'), 0o644);
  replace(join(controllerAccount, 'namespace'), namespace, 0o644);
  // The controller has this for its /etc/hosts. The pod's other containers still reach the API server by its names.
  const hosts = join(controllerAccount, HOSTS_FILE);
  if (!existsSync(hosts)) replace(hosts, hostsWith(address, readFileSync('/etc/hosts', 'utf8')), 0o644);
  const link = join(controllerAccount, 'token');
  rmSync(`${link}.new`, { force: true });
  symlinkSync(join(token, 'token'), `${link}.new`);
  renameSync(`${link}.new`, link);
}

/** A resolver tries every address that a name has, so the pod's own aliases for the API server have to go. */
export function hostsWith(address: string, hosts: string): string {
  const others = hosts.replace(/\S+/g, (word) => (API_SERVER_NAMES.includes(word) ? '' : word));
  return `${address} ${API_SERVER_NAMES.join(' ')}\n${others}`;
}

/** The controller may be reading the file. */
function replace(file: string, content: string, mode: number): void {
  writeFileSync(`${file}.new`, content, { mode });
  renameSync(`${file}.new`, file);
}
