/** The sidecar's two emptyDirs. They outlast a restart of its container, and end with the pod. */
import { existsSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { SIDECAR_PATHS } from '../api/config/sidecar';
import type { Issued } from '../runtime/certificate';
import type { Settings } from './settings';
import type { RestartMarker } from './sidecar';

const { state, controllerAccount, serviceAccount, token } = SIDECAR_PATHS;

export function restartMarker(): RestartMarker {
  const file = join(state, 'served');
  return { isSet: existsSync(file), set: () => writeFileSync(file, '') };
}

/** The same for the pod's whole life, as a controller reads `ca.crt` once. */
export async function podCertificate(issue: () => Promise<Issued>): Promise<Issued> {
  const file = join(state, 'certificate.json');
  if (!existsSync(file)) replace(file, JSON.stringify(await issue()), 0o600);
  return JSON.parse(readFileSync(file, 'utf8')) as Issued;
}

/** Fills what the controller has for its service-account folder. The token is a link, so that it still rotates. */
export function writeControllerAccount({ namespace }: Settings, ca: string): void {
  // The cluster's CA stays, as some controllers verify other servers with this file.
  replace(join(controllerAccount, 'ca.crt'), ca + readFileSync(join(serviceAccount, 'ca.crt'), 'utf8'), 0o644);
  replace(join(controllerAccount, 'namespace'), namespace, 0o644);
  const link = join(controllerAccount, 'token');
  rmSync(`${link}.new`, { force: true });
  symlinkSync(join(token, 'token'), `${link}.new`);
  renameSync(`${link}.new`, link);
}

/** The controller may be reading the file. */
function replace(file: string, content: string, mode: number): void {
  writeFileSync(`${file}.new`, content, { mode });
  renameSync(`${file}.new`, file);
}
