/** The installation and the guide, as far as they need no cluster, from an empty folder. */
import { spawn } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, renameSync, symlinkSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import { collapseBundles } from '../../src/testing';
import { examplesOf } from '../docs/examples';
import { ROOT } from '../support/build-runtime';
import { manifestsIn } from '../support/manifests';
import { scratchFile, scratchFolder } from '../support/scratch';
import { MANAGERS, environmentOf } from './managers';
import { NAME, commitAll, copyWorkingTree, dropTestTools, run } from './project';

jest.setTimeout(900_000);

const [install, guide] = ['install', 'guide'].map((page) => readFileSync(join(ROOT, `docs/${page}.md`), 'utf8'));
const files = [install, guide].flatMap(examplesOf).filter(({ file }) => !file.startsWith('line-'));
const packagesAfter = (command: string) =>
  [...(install + guide).matchAll(new RegExp(`^${command} (.*)`, 'gm'))].flatMap(([, names]) => names.split(' '));
const sources = { 'a tarball': '', 'a git URL': '' };
const outputs: unknown[] = [];

/** Serves the repositories in a folder on loopback, because Yarn takes no `file` URL for git. */
function gitServer(folder: string) {
  const server = createServer({ pauseOnConnect: true }, (socket) => {
    const args = ['daemon', '--inetd', '--export-all', '--log-destination=none', `--base-path=${folder}`];
    spawn('git', args, { stdio: [socket, socket, 'ignore'] }).on('close', () => socket.destroy());
  });
  afterAll(() => void server.close());
  return server.listen(0, '127.0.0.1');
}

const served = scratchFolder();
const server = gitServer(served);

beforeAll(async () => {
  const [repository, checkout] = [join(served, `${NAME}.git`), scratchFolder()];
  await copyWorkingTree(repository);
  cpSync(repository, checkout, { recursive: true });
  dropTestTools(repository);
  await commitAll(repository);
  symlinkSync(join(ROOT, 'node_modules'), join(checkout, 'node_modules'));
  const [{ filename }] = JSON.parse(await run(checkout, ['npm', 'pack', '--json']));
  sources['a tarball'] = `file:${join(checkout, filename)}`;
  const commit = (await run(repository, ['git', 'rev-parse', 'HEAD'])).trim();
  sources['a git URL'] = `git://127.0.0.1:${(server.address() as AddressInfo).port}/${NAME}.git#${commit}`;
});

describe.each(MANAGERS)('under $name', (manager) => {
  let env: NodeJS.ProcessEnv;
  beforeAll(async () => void (env = await environmentOf(manager)));

  test.each(manager.sources ?? (['a tarball', 'a git URL'] as const))('from %s', async (from) => {
    const project = scratchFolder();
    const exec = (...command: string[]) => run(project, [...manager.exec, ...command], env);
    scratchFile('package.json', '{ "name": "greeter", "private": true }', project);
    for (const [name, text] of Object.entries(manager.settings?.(sources[from]) ?? {}))
      scratchFile(name, text, project);
    await run(project, [...manager.add, `${NAME}@${sources[from]}`, ...packagesAfter('npm install \\S+\\.tgz')], env);
    await run(project, [...manager.addDev, ...packagesAfter('npm install --save-dev')], env);
    for (const { file, text } of files) scratchFile(file, text, project);

    await exec('tsc');
    await exec('jest');
    expect(await exec('shardctl', '--help')).toContain('Usage: shardctl');
    await exec('cdk8s', 'synth');
    const manifests = manifestsIn(join(project, 'dist'));
    expect(Object.keys(manifests)).toEqual(guide.match(/(?<=dist\/)\d+-\w+\.k8s\.yaml/g)!.slice(0, 3));

    mkdirSync(join(project, 'deploy'));
    for (const { file } of files) {
      if (/\.ts$|^crd/.test(file)) renameSync(join(project, file), join(project, 'deploy', file));
    }
    const settings = readFileSync(join(project, 'cdk8s.yaml'), 'utf8');
    scratchFile('cdk8s.yaml', settings.replace('main.ts', 'deploy/main.ts'), project);
    await exec('cdk8s', 'synth');
    expect(manifestsIn(join(project, 'dist'))).toEqual(manifests);

    outputs.push(collapseBundles(Object.values(manifests).flat()));
    expect(outputs.at(-1)).toEqual(outputs[0]);
  });
});
