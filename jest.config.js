const ESM_ONLY = ['@kubernetes/client-node', 'openid-client', 'oauth4webapi', 'jose', 'p-map'];

const common = {
  globalSetup: '<rootDir>/test/support/build-runtime.ts',
  transform: { '\\.[jt]s$': ['@swc/jest', { jsc: { target: 'es2023' } }] },
  transformIgnorePatterns: [`/node_modules/(?!(${ESM_ONLY.join('|')})/)`],
  setupFiles: ['<rootDir>/test/support/later-optimization.ts'],
  modulePathIgnorePatterns: ['<rootDir>/lib/'],
  moduleNameMapper: {
    '^cdk8s-controller-sharding$': '<rootDir>/src/index.ts',
    '^cdk8s-controller-sharding/(shard|testing)$': '<rootDir>/src/$1/index.ts',
  },
};

const withCluster = {
  ...common,
  globalSetup: '<rootDir>/test/e2e/support/prepare.ts',
  testEnvironment: '<rootDir>/test/e2e/support/environment.ts',
};

const filesIn = (...folders) => folders.map((folder) => `<rootDir>/test/${folder}/**/*.test.ts`);
/** Folders of test/. A file's folder decides its project. */
const NEED_A_CLUSTER = ['e2e', 'compatibility'];
const NEED_A_REGISTRY = ['package', 'tools'];

module.exports = {
  testTimeout: 300_000,
  testSequencer: '<rootDir>/test/support/slowest-first.cjs',
  projects: [
    {
      ...common,
      displayName: 'unit',
      testMatch: ['<rootDir>/{test,examples}/**/*.test.ts'],
      testPathIgnorePatterns: [...NEED_A_CLUSTER, ...NEED_A_REGISTRY].map((folder) => `<rootDir>/test/${folder}/`),
      // A global is slow to look up in Jest's sandbox, and the simulations do that all the time.
      sandboxInjectedGlobals: 'Array Infinity JSON Map Math Number Object Promise Set String queueMicrotask'.split(' '),
      setupFiles: [...common.setupFiles, '<rootDir>/test/support/quick-brotli.ts'],
    },
    { ...withCluster, displayName: 'main', testMatch: filesIn('e2e/main') },
    {
      ...withCluster,
      displayName: 'e2e',
      testMatch: filesIn(...NEED_A_CLUSTER),
      testPathIgnorePatterns: ['<rootDir>/test/e2e/main/'],
    },
    { ...common, displayName: 'package', testMatch: filesIn(...NEED_A_REGISTRY) },
  ],
};
