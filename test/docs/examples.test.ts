/**
 * Every TypeScript block in README.md and docs/*.md is type-checked and run, and every app that it builds is
 * synthesized, whether or not it calls `app.synth()`. No block can opt out. Each page has a folder of its own:
 *
 * - A block is a whole file. A first line such as `// main.ts` names it, so that the page's other blocks can import it.
 *   Named blocks in other languages (`# ring.yaml`) are written too, and the folder is the working directory.
 * - After `<!-- continues -->`, a block is appended to a copy of the TypeScript block before it; after
 *   `<!-- continues main.ts -->`, to a copy of that one. Set-up that readers need not see goes inside an HTML comment.
 * - A block named `*.test.ts` is run by Jest.
 * - A block that imports `./shard` and not `cdk8s` is a controller. It would look for a cluster, so it is not run.
 * - `Helm` renders helm-output.yaml, whatever the chart.
 */
import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../support/build-runtime';
import { examplesOf } from './examples';
import { describeExamples, isUserPage } from './suite';

const pages = ['README.md', ...readdirSync(join(ROOT, 'docs')).map((name) => `docs/${name}`)].filter(isUserPage);

describeExamples(Object.fromEntries(pages.map((page) => [page, examplesOf(readFileSync(join(ROOT, page), 'utf8'))])));
