/** The package managers that the guide is run with. */
import { join } from 'node:path';
import { scratchFile, scratchFolder } from '../support/scratch';
import { NAME, run } from './project';

export interface Manager {
  readonly name: string;
  /** The package that has it, unless it comes with Node. */
  readonly tool?: string;
  readonly add: string[];
  readonly addDev: string[];
  readonly exec: string[];
  /** If it cannot take both. */
  readonly sources?: ['a tarball'];
  /** What the guide says to set, given where this package comes from. */
  readonly settings?: (source: string) => Record<string, string>;
}

const YARN = { add: ['yarn', 'add'], addDev: ['yarn', 'add', '--dev'], exec: ['yarn', 'run'] };

export const MANAGERS: Manager[] = [
  { name: 'npm', add: ['npm', 'install'], addDev: ['npm', 'install', '--save-dev'], exec: ['npx'] },
  {
    name: 'pnpm',
    tool: 'pnpm@12',
    add: ['pnpm', 'add'],
    addDev: ['pnpm', 'add', '--save-dev'],
    exec: ['pnpm', 'exec'],
    settings: (source) => ({
      'pnpm-workspace.yaml': JSON.stringify({
        strictDepBuilds: false,
        allowBuilds: source.startsWith('git') ? { [`${NAME}@git+${source}`]: true } : {},
      }),
    }),
  },
  {
    name: "Yarn 4, with Plug'n'Play",
    tool: '@yarnpkg/cli-dist@4',
    ...YARN,
    settings: (source) => ({ '.yarnrc.yml': JSON.stringify({ approvedGitRepositories: [source.replace(/#.*/, '')] }) }),
  },
  {
    name: 'Yarn 1',
    tool: 'yarn@1',
    ...YARN,
    sources: ['a tarball'],
    settings: () => ({ '.yarnrc': 'ignore-engines true' }),
  },
];

/** Installs the manager, and returns the environment in which it runs, with npm's registry. */
export async function environmentOf({ tool }: Manager): Promise<NodeJS.ProcessEnv> {
  const folder = scratchFolder();
  scratchFile('package.json', '{}', folder);
  if (tool) await run(folder, ['npm', 'install', tool]);
  const registry = (await run(folder, ['npm', 'config', 'get', 'registry'])).trim();
  // Without this checkout's own programs, which `npm test` puts there.
  const path = process.env.PATH!.split(':').filter((each) => !each.includes('node_modules'));
  return {
    PATH: [join(folder, 'node_modules/.bin'), ...path].join(':'),
    [tool?.startsWith('yarn') ? 'YARN_REGISTRY' : 'YARN_NPM_REGISTRY_SERVER']: registry,
    YARN_ENABLE_TELEMETRY: '0',
    // pnpm and Yarn 4 skip releases of the last day. With other versions than npm, they would give another bundle.
    pnpm_config_minimum_release_age: '0',
    YARN_NPM_MINIMAL_AGE_GATE: '0',
    CDK8S_CHECK_UPGRADE: 'false',
    // In CI, lock files and snapshots are not written.
    CI: undefined,
  };
}
