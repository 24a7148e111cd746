import { builtinModules } from 'node:module';
import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import tseslint from 'typescript-eslint';

/** What each folder of src/ may import of the others. */
const LAYOUT = {
  api: [],
  core: ['api'],
  kube: [],
  sharder: ['api', 'core', 'kube'],
  shard: ['api', 'kube'],
  constructs: ['api', 'imports'],
  cli: ['api', 'core', 'kube'],
  testing: [],
};
const PARTS = [...Object.keys(LAYOUT), 'imports', 'example', 'index', 'main'];

const forbid = (files, ...patterns) => ({ files, rules: { 'no-restricted-imports': ['error', { patterns }] } });

const NO_BUILTINS = {
  regex: `^(node:|(${builtinModules.join('|')})$)`,
  message: 'Decisions are pure: pass the world in.',
};

const layoutRules = Object.entries(LAYOUT).map(([folder, allowed]) => {
  const others = PARTS.filter((part) => part !== folder && !allowed.includes(part));
  const message = `src/${folder} may import ${allowed.join(', ') || 'nothing of ours'}.`;
  const upAndOver = `(\\.\\./)+(src/)?(${others.join('|')})(/|\\.js$|$)`;
  const upToIndex = '(\\.\\./)*\\.\\./?$';
  return forbid(
    [`src/${folder}/**`],
    { regex: `^(\\./)?(${upAndOver}|${upToIndex})|^cdk8s-controller-sharding`, message },
    ...(folder === 'core' ? [NO_BUILTINS] : []),
  );
});

const PUBLIC_ONLY = 'The example uses public entry points only.';

export default defineConfig(
  { ignores: ['dist', 'imports', 'lib'] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  {
    files: ['src/**/*.ts'],
    extends: [tseslint.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/no-confusing-void-expression': ['error', { ignoreArrowShorthand: true }],
      // The model types of @kubernetes/client-node are declared as classes, but describe plain JSON.
      '@typescript-eslint/no-unsafe-class-instance-assignment': 'off',
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true, allowNullish: true }],
    },
  },
  {
    files: ['test/**/*.ts', 'examples/**/*.ts'],
    extends: [tseslint.configs.recommended],
    languageOptions: { globals: globals.jest },
    rules: { '@typescript-eslint/no-explicit-any': 'off' },
  },
  { files: ['bench/**/*.ts'], extends: [tseslint.configs.recommended] },
  { files: ['**/*.ts'], rules: { '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true }] } },
  layoutRules,
  forbid(['src/example/**'], { regex: '^(\\./)?\\.\\.', message: PUBLIC_ONLY }),
  forbid(['src/main.ts'], { regex: '^\\.(?!/(index$|example/))', message: PUBLIC_ONLY }),
);
