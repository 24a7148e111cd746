const ESM_ONLY = ['@kubernetes/client-node', 'openid-client', 'oauth4webapi', 'jose', 'p-map'];

const common = {
  transform: { '\\.[jt]s$': ['@swc/jest', { jsc: { target: 'es2023' } }] },
  transformIgnorePatterns: [`/node_modules/(?!(${ESM_ONLY.join('|')})/)`],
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

/** The folders of test/ that need a cluster or a registry. A file's folder decides its project. */
const NOT_UNIT = ['e2e', 'compatibility', 'package', 'tools'];

module.exports = {
  testTimeout: 180_000,
  projects: [
    {
      ...common,
      displayName: 'unit',
      testMatch: ['<rootDir>/{test,examples}/**/*.test.ts'],
      testPathIgnorePatterns: NOT_UNIT.map((folder) => `<rootDir>/test/${folder}/`),
      globalSetup: '<rootDir>/test/support/build-runtime.ts',
      setupFiles: ['<rootDir>/test/support/quick-brotli.ts'],
    },
    { ...withCluster, displayName: 'main', testMatch: ['<rootDir>/test/e2e/main/**/*.test.ts'] },
    {
      ...withCluster,
      displayName: 'rest',
      testMatch: [`<rootDir>/test/{${NOT_UNIT.join()}}/**/*.test.ts`],
      testPathIgnorePatterns: ['<rootDir>/test/e2e/main/'],
    },
  ],
};
