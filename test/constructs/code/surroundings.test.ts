/** A program behaves in its pod as it does under `node`, or synth names the line that will not. */
import { chmodSync, cpSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { BundleLoader, Code } from '../../../src';
import { ROOT } from '../../support/build-runtime';
import { scratchFolder } from '../../support/scratch';
import { paas } from '../paas';
import { expectRefusal, warningsOf } from '../refusal';
import { NODES, deployed, mounted, printed, program } from './pod';

const READ = `import { readFileSync } from 'node:fs'; import { join } from 'node:path';\n`;
const synthesized = (main: string, options = {}) => paas({ controller: { code: Code.fromBundle(main, options) } });

/** Runs a program that synth has nothing to say about. */
function run(...args: Parameters<typeof deployed>) {
  let pod!: ReturnType<typeof deployed>;
  expect(warningsOf(() => (pod = deployed(...args)))).toEqual([]);
  return pod.run();
}

describe('files', () => {
  test.each([
    `readFileSync(join(__dirname, 'data', 'a.txt'), 'utf8')`,
    `readFileSync(__dirname + '/data/a.txt', 'utf8')`,
    'readFileSync(`${import.meta.dirname}/data/${"a"}.txt`, "utf8")',
    `readFileSync(new URL('./data/a.txt', import.meta.url), 'utf8')`,
    `await Promise.resolve(readFileSync(new URL('data/a.txt', import.meta.url), 'utf8'))`,
    `readFileSync(join(require('path').dirname(__filename), 'data/a.txt'), 'utf8')`,
  ])('%s', (read) => {
    expect(run(`${READ}console.log(${read})`, [], { 'data/a.txt': 'grüß' }, { files: ['data'] })).toMatchObject(
      printed('grüß'),
    );
  });

  test('each module reads beside itself, also above the main file', () => {
    const read = `${READ}export default readFileSync(join(__dirname, 'name'), 'utf8');`;
    const others = { 'a/read.ts': read, 'a/name': 'a', '../b/read.ts': read, '../b/name': 'b' };
    const main = `import a from './a/read'; import b from '../b/read'; console.log(a, b);`;
    expect(run(main, [], others, { files: ['a/name', '../b/name'] })).toMatchObject(printed('a b'));
  });

  test('every byte survives, and a script stays executable', () => {
    const bytes = Buffer.from(Array.from({ length: 256 }, (_, index) => index));
    const main = program(
      `${READ}console.log(readFileSync(join(__dirname, 'all bytes')).toString('hex'));
      process.stdout.write(require('child_process').execFileSync(join(__dirname, 'run.sh')));`,
      { 'src/all bytes': bytes, 'src/run.sh': '#!/bin/sh\necho ran' },
    );
    chmodSync(join(main, '../run.sh'), 0o755);
    const app = synthesized(main, { files: ['all bytes', 'run.sh'] });
    expect(mounted(app, 'paas').run()).toMatchObject(printed(`${bytes.toString('hex')}\nran`));
    expect(app.pod('paas').spec.volumes).toContainEqual({ name: 'bundle-files', emptyDir: {} });
    expect(Object.values(app.pod('paas').metadata.annotations)).toEqual(['bundle-files']);
  });

  test.each([
    ['.env', 'TOKEN=1'],
    ['tls/server.pem', '-----BEGIN EC PRIVATE KEY-----'],
  ])('a folder with %s is refused, unless that file is named too', (name, content) => {
    const main = program('', { [`src/data/${name}`]: content });
    expectRefusal(() => synthesized(main, { files: ['data'] }), 'paas/Controller', name, 'if it is public');
    expect(() => synthesized(main, { files: ['data', `data/${name}`] })).not.toThrow();
  });

  test('a worker thread starts from one', () => {
    const main = `import { Worker } from 'node:worker_threads'; new Worker(new URL('./worker.js', import.meta.url));`;
    const result = run(main, [], { 'worker.js': 'console.log("worker")' }, { files: ['worker.js'] });
    expect(result).toMatchObject(printed('worker'));
  });

  test('the bundle does not depend on where the program is, or on the order of files', () => {
    const source = `${READ}console.log(readFileSync(join(__dirname, 'a')), readFileSync(join(__dirname, '../b')))`;
    const [first, second] = [0, 1].map(() => program(source, { 'src/a': 'a', b: 'b' }));
    const link = join(scratchFolder(), 'link');
    symlinkSync(dirname(second), link);
    expect(synthesized(join(link, 'main.ts'), { files: ['../b', 'a'] }).all()).toEqual(
      synthesized(first, { files: ['a', '../b'] }).all(),
    );
  });

  test.each([
    [{ files: ['absent'] }, 'absent", which does not exist', "from the main file's folder"],
    [{ files: ['large'] }, 'over 16 MiB', 'Code.fromImage'],
    [{ files: 'a.txt' }, 'files is "a.txt"', 'array'],
    [{ loaders: { sql: 'text' } }, 'loaders.sql has an invalid key', '".sql"'],
    [{ externals: ['./local'] }, 'externals[0] is "./local"', 'the name of a package'],
  ])('%j is refused', (options, value, fix) => {
    const main = program('', { 'src/large': Buffer.alloc(17 * 2 ** 20) });
    expectRefusal(() => synthesized(main, options), 'paas/Controller', value, fix);
  });
});

test('a loader imports another kind of file, and without one synth says so', () => {
  const [main, others] = [`import query from './a.sql'; console.log(query);`, { 'a.sql': 'select 1' }];
  expect(run(main, [], others, { loaders: { '.sql': BundleLoader.TEXT } })).toMatchObject(printed('select 1'));
  expectRefusal(() => deployed(main, [], others), 'paas/Controller', 'main.ts:1', 'add the extension to loaders');
});

test('a compiled file with a source map reads beside itself, and not beside its source', () => {
  const map = { version: 3, sources: ['../sources/main.ts'], sourcesContent: [''], names: [], mappings: 'AAAA;AACA' };
  const main = `${READ}console.log(readFileSync(join(__dirname, 'a'), 'utf8'), process.argv[1] === __filename);\n//# sourceMapping${'URL'}=main.map`;
  expect(run(main, [], { a: 'a', 'main.map': JSON.stringify(map) }, { files: ['a'] })).toMatchObject(printed('a true'));
});

test('an external is found by a dynamic import too', () => {
  const main = `import('vendor').then((vendor) => console.log(vendor.name));`;
  const options = { externals: ['vendor'], files: ['node_modules'] };
  expect(run(main, [], { 'node_modules/vendor/index.js': 'exports.name = "found";' }, options)).toMatchObject(
    printed('found'),
  );
});

describe.each(['', 'await 0;'])('an external, with %j at the top level', (first) => {
  const main = `import { name } from 'vendor/part'; ${first} console.log(name);`;
  const vendor = { 'node_modules/vendor/part.js': 'exports.name = require("path").basename(__filename);' };

  test('is loaded from among the files', () => {
    const options = { externals: ['vendor'], files: ['node_modules/vendor'] };
    expect(run(main, [], vendor, options)).toMatchObject(printed('part.js'));
  });

  test("is loaded from the image's working directory", () => {
    const pod = deployed(main, [], {}, { externals: ['vendor'], nodeImage: 'example.com/node:1' });
    cpSync(join(program('', vendor), '../..'), pod.cwd, { recursive: true });
    expect(pod.run()).toMatchObject(printed('part.js'));
  });
});

test('names, strict mode and the tests for the main module are as under node', () => {
  const main = `import { fileURLToPath } from 'node:url'; import { isMain } from './other';
    class QuotaError extends Error {}
    function reconcile() {}
    const isEntry = process.argv[1] === fileURLToPath(import.meta.url);
    console.log(QuotaError.name, reconcile.name, isEntry, import.meta.main, isMain, (function () { return this; })());`;
  const others = {
    'other.ts': 'export const isMain = import.meta.main;',
    'tsconfig.json': '{"compilerOptions":{"strict":true}}',
  };
  expect(run(main, [], others)).toMatchObject(printed('QuotaError reconcile true true false undefined'));
});

describe.each(NODES)('on %s a stack trace', (_, node) => {
  const others = {
    'lib/quota é.ts': `export interface Unused {}\n\nexport function checkQuota(): never {\n  throw new Error('over');\n}`,
    'node_modules/vendor/index.js': 'exports.call = function callBack(work) { return [work()]; };',
  };

  test.each(['', '#!/usr/bin/env node', 'await 0;'])("names the user's function, file and line, after %j", (first) => {
    const main = `${first}\nimport { call } from 'vendor';\nimport { checkQuota } from './lib/quota é';
      function reconcile() {
        checkQuota();
      }
      call(reconcile);`;
    const frames = deployed(main, [], others)
      .run([], node())
      .stderr.match(/^ +at .*/gm);
    expect(frames?.slice(0, 4)).toEqual([
      expect.stringMatching(/at checkQuota \(.*\/lib\/quota é\.ts:4:9\)/),
      expect.stringMatching(/at reconcile \(.*\/main\.ts:5:9\)/),
      expect.stringMatching(/callBack.*\/main\.js:\d+:\d+\)/),
      expect.stringMatching(/\/main\.ts:7:7\)?$/),
    ]);
  });
});

describe('synth stops', () => {
  const problems = (main: string, options = {}, others = {}) => {
    const entry = program(main, others);
    if (main.includes('pino')) symlinkSync(join(ROOT, 'node_modules'), join(entry, '../node_modules'));
    try {
      synthesized(entry, options);
      return [];
    } catch (error: any) {
      const lines = error.message.replace('paas/Controller: ', '').split('\n');
      expect(lines.pop()).toContain('ignoreWarnings');
      return lines;
    }
  };

  test.each([
    [`readFileSync(join(__dirname, 'data', 'a.txt'))`, 'needs "data/a.txt", .*add it to files'],
    [`readFileSync(new URL('../a.txt', import.meta.url))`, 'needs "../a.txt"'],
    ['readFileSync(`${__dirname}/a.txt`)', 'needs "a.txt"'],
    [`readFileSync(join(__dirname, process.argv[2]))`, 'uses __dirname, .*add what it reads to files'],
    [`readFileSync('config.json')`, 'has a path from the working directory'],
    [`require('fs').promises.readFile('./config.json')`, 'has a path from the working directory'],
    [`readFileSync(join(process.cwd(), 'config.json'))`, 'has a path from the working directory'],
    [`new (require('worker_threads').Worker)(join(__dirname, 'w.js'))`, 'needs "w.js"'],
    [`require('child_process').fork(__filename)`, 'starts its own file again'],
    [`console.log(require.resolve('vendor'))`, 'calls require.resolve'],
    [`require(process.argv[2])`, 'loads a module whose name is computed'],
    ['import(`plugin-${process.argv[2]}`)', 'loads a module whose name is computed'],
    [`require('module').createRequire(import.meta.url)('vendor')`, 'calls createRequire'],
    [`require('pino')({ transport: { target: 'pino/file' } })`, 'uses a pino transport, .*standard output'],
    [`require('pino').transport({ targets: [] })`, 'uses a pino transport'],
    [`const targets = []; require('pino').transport({ targets })`, 'uses a pino transport'],
    [
      `const options = {}; options.transport = { target: 'pino-pretty' }; require('pino')(options)`,
      'uses a pino transport',
    ],
    [
      'new (require("worker_threads").Worker)(`(${join})()`, { eval: true })',
      "may give a worker thread a function's text",
    ],
  ])('at %s', (line, problem) => {
    expect(problems(`${READ}\n${line};`)).toEqual([expect.stringMatching(`^main\\.ts:3 ${problem}`)]);
  });

  test('at the right line in a file with a byte order mark and CRLF', () => {
    const main = `\ufeffconsole.log('é😀', __dirname);\r\n\r\nconsole.log(__filename);\r\n`;
    expect(problems(main).map((text) => text.split(' ')[0])).toEqual(['main.ts:1', 'main.ts:3']);
  });

  test('at a file that is missing from files', () => {
    const main = `${READ}readFileSync(join(__dirname, 'a'));\nreadFileSync(join(__dirname, 'b'));`;
    expect(problems(main, { files: ['a'] }, { 'src/a': '', 'src/b': '' })).toEqual([
      expect.stringMatching(/:3 needs "b"/),
    ]);
  });

  test('at an external that the default image lacks', () => {
    expect(problems(`import { a } from 'vendor';\nconsole.log(a);`, { externals: ['vendor'] })).toEqual([
      expect.stringMatching(/^main\.ts:1 imports 'vendor', which is external.*set nodeImage/),
    ]);
  });

  const vendor = { 'node_modules/@a/vendor/index.js': '\nconsole.log(__dirname);\nconsole.log(__filename);' };

  test('at an external that only a dependency imports', () => {
    const others = { 'node_modules/vendor/index.js': 'require("native");' };
    expect(problems(`import 'vendor';`, { externals: ['native'] }, others)).toEqual([
      expect.stringMatching(/vendor\/index\.js:1 imports "native", which is external/),
    ]);
  });

  test('at a dependency whose source map has no sources', () => {
    const others = {
      'node_modules/vendor/index.js': `console.log(__dirname);\n//# sourceMapping${'URL'}=index.js.map`,
      'node_modules/vendor/index.js.map': JSON.stringify({
        version: 3,
        sources: ['src/index.ts'],
        names: [],
        mappings: 'AAEA',
      }),
    };
    expect(problems(`import 'vendor';`, {}, others)).toEqual([
      expect.stringMatching(/index\.ts:3 .* add vendor to externals/),
    ]);
  });

  test('at what other files do not supply', () => {
    const main = `${READ}readFileSync(join(__dirname, 'a.json'));\nrequire.resolve('vendor');`;
    expect(problems(main, { files: ['a.json.example'] }, { 'src/a.json.example': '' })).toHaveLength(2);
  });

  test('once for a dependency', () => {
    expect(problems(`import '@a/vendor';`, {}, vendor)).toEqual([
      expect.stringMatching(
        /^\.\.\/node_modules\/@a\/vendor\/index\.js:2 uses __dirname.*add @a\/vendor to externals$/,
      ),
    ]);
  });

  test.each([['main.ts:2'], ['main.ts']])('not at what ignoreWarnings has: %s', (where) => {
    const main = `import '@a/vendor';\nconsole.log(__dirname);`;
    expect(problems(main, { ignoreWarnings: [where, '@a/vendor'] }, vendor)).toEqual([]);
  });

  test('not at comments, strings, unused code, absolute paths or modules that are bundled', () => {
    const main = `${READ}// __dirname
      console.log('__filename and require(x)'); /* import.meta.url */
      function unused() { return __dirname; }
      readFileSync('/etc/config/a');
      require('./locales/' + process.argv[2] + '.json');
      import('node:util');
      require('pino')().info({ transport: 'http', target: 'x' });`;
    expect(problems(main, {}, { 'src/locales/en.json': '{}' })).toEqual([]);
  });

  test('not at a controller on ./shard', () => {
    expect(warningsOf(() => synthesized(join(ROOT, 'src/example/controller.ts')))).toEqual([]);
  });
});
