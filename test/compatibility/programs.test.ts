/** The first promise: a program that follows a release's docs keeps working. */
import { basename } from 'node:path';
import { type Example, examplesOf } from '../docs/examples';
import { describeExamples, isUserPage } from '../docs/suite';
import { RELEASES, abbreviated, fileAt, pathsAt } from '../support/releases';

const OPERATOR = 'examples/database-operator';

describe.each(Object.values(RELEASES).map(abbreviated))('the docs of %s', (commit) => {
  const paths = pathsAt(commit);
  const pages = paths.filter(isUserPage).map((page) => [page, examplesOf(fileAt(commit, page))]);
  const operator = paths
    .filter((path) => path.startsWith(`${OPERATOR}/`))
    .map((path): Example => ({ file: basename(path), text: fileAt(commit, path), isTypeScript: path.endsWith('.ts') }));

  describeExamples({ ...Object.fromEntries(pages), [OPERATOR]: operator });
});
