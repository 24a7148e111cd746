/** Follows docs/tutorial.md as a reader does, in a copy of the repository. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { installed } from '../cluster/binaries';
import { mountObstacle } from '../cluster/mounts';
import { blocksOf } from '../docs/examples';
import { copyWorkingTree, run } from '../package/project';
import { ROOT } from '../support/build-runtime';
import { eventually } from '../support/eventually';
import { scratchFolder } from '../support/scratch';
import { describeUnless } from './support/suite';

const [, start, ...steps] = readFileSync(join(ROOT, 'docs/tutorial.md'), 'utf8').split(/^## /m);
const sections = steps.map((text) => ({ title: text.split('\n')[0], blocks: blocksOf(text) }));
/** Without what differs between runs: a pod's name, and the figures after it. */
const steadyPart = (text: string) => text.replace(/greeter-\w+-\w+.*|\d\.\d\d/g, '').replace(/ +/g, ' ');

const obstacle = process.env.CI === 'true' ? undefined : mountObstacle();
describeUnless(process.env.NO_CLUSTER ?? obstacle, 'the tutorial', () => {
  const clone = scratchFolder();
  const folder = join(clone, 'tutorial');
  let exports = '';
  let stop = async () => {};

  function shell(script: string): Promise<string> {
    const PATH = `${process.env.PATH}:${installed('helm-3', ['kubernetes-helm=3'])}`;
    return run(folder, ['bash', '-ec', `${exports}\n${script}`], { PATH, HOME: clone });
  }
  const column = async (...args: string[]) => (await shell(`kubectl get ${args.join(' ')}`)).split(' ');
  const workers = async () => [...new Set(await column('greetings -A -o jsonpath={..status.pod}'))].sort();

  const workIsDoneBy = (count: number) =>
    eventually(async () => {
      const pods = await column('pods -n greeter-system -o jsonpath={.items[*].metadata.name}');
      expect([await workers(), pods.length]).toEqual([pods.sort(), count]);
    });

  /** After these sections, this many pods run, and they alone have done the work. */
  const PODS: Record<string, number> = {
    'Run three shards': 3,
    'Upgrade the operator': 3,
    'Lose a pod': 3,
    'Go back': 1,
  };

  beforeAll(async () => {
    await copyWorkingTree(clone);
    // In place of `npm ci`.
    symlinkSync(join(ROOT, 'node_modules'), join(clone, 'node_modules'));
    await run(clone, ['npm', 'run', 'build']);

    const cluster = spawn('bash', ['-c', blocksOf(start)[0].lines.join('\n')], { cwd: clone, detached: true });
    const closed = once(cluster, 'close');
    stop = async () => void (process.kill(-cluster.pid!, 'SIGINT'), await closed);
    let output = '';
    for (const stream of [cluster.stdout, cluster.stderr]) stream.on('data', (chunk) => (output += chunk));
    await eventually(() => expect(output).toMatch(/^export .*\n/m));
    exports = /^export .*/m.exec(output)![0];
  }, 600_000);
  afterAll(() => stop());

  test('has the sections that are checked', () =>
    expect(sections.map(({ title }) => title)).toEqual(expect.arrayContaining(Object.keys(PODS))));

  test.each(sections.filter(({ blocks }) => blocks.length > 0))('$title', async ({ title, blocks }) => {
    for (const [index, { language, lines }] of blocks.entries()) {
      const [text, next] = [lines.join('\n'), blocks[index + 1]];
      if (language === 'ts') writeFileSync(join(folder, /\w+\.ts/.exec(lines[0])![0]), text);
      if (language !== 'sh') continue;
      // A command whose output is shown only reads, so it can be repeated.
      if (next?.language !== 'text') await shell(text);
      else {
        const shown = steadyPart(next.lines.join('\n'));
        await eventually(async () => expect(steadyPart(await shell(text))).toContain(shown));
      }
    }
    if (title in PODS) await workIsDoneBy(PODS[title]);
  });

  test('the same operator is taken over from Helm and given back, as docs/shard-an-operator.md says', async () => {
    const release = 'greeter ../examples/greeter-operator/chart -n greeter-system';
    await shell(`helm template ${release} | kubectl delete --cascade=foreground -f -; helm install ${release}`);
    await workIsDoneBy(1);
    await shell('kubectl apply -f dist/; until npx shardctl check greeter; do sleep 1; done');
    await workIsDoneBy(3);

    const page = readFileSync(join(ROOT, 'docs/shard-an-operator.md'), 'utf8');
    const [goBack, findLeftovers] = blocksOf(page.split('## Go back')[1]).map(({ lines }) => lines.join('\n'));
    const names = 'RELEASE=greeter RING=greeter NAMESPACE=greeter-system';
    await shell(`${names}; ${goBack}; helm upgrade ${release} --set greeting=Hi`);
    await shell(`kubectl wait greetings --all -n team-a --for=jsonpath={.status.message}='Hi, world' --timeout=3m`);
    await workIsDoneBy(1);

    const leftovers = await shell(`${names}; ${findLeftovers}`);
    const emitted = (await column('-f dist/0001-greeter.k8s.yaml -o jsonpath={..metadata.name}')).filter(
      (name) => name !== 'greeter',
    );
    expect(emitted).not.toEqual([]);
    expect(emitted.filter((name) => !leftovers.includes(name))).toEqual([]);
  });
});
