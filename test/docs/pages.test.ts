import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { REFUSAL_REASONS } from '../../src/api/reports/sidecar';
import { CONDITIONS } from '../../src/api/ring/conditions';
import { SHARD_STATES } from '../../src/api/ring/shard-status';
import { ROOT } from '../support/build-runtime';

const read = (path: string) => readFileSync(join(ROOT, path), 'utf8');
const withoutCode = (markdown: string) => markdown.replace(/^```[^]*?^```/gm, '');
const pages = execFileSync('git', ['ls-files', '*.md'], { cwd: ROOT, encoding: 'utf8' }).trim().split('\n');

/** As GitHub makes them. */
const anchorsOf = (page: string) =>
  [...withoutCode(read(page)).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

test.each(pages)('every link in %s leads somewhere', (page) => {
  const links = [...withoutCode(read(page)).matchAll(/\]\((?!https?:)([^)]+)\)/g)].map(([, link]) => link);
  const broken = links.filter((link) => {
    const [file, anchor] = link.split('#');
    const target = file ? join(dirname(page), file) : page;
    return !existsSync(join(ROOT, target)) || (anchor !== undefined && !anchorsOf(target).includes(anchor));
  });
  expect(broken).toEqual([]);
});

test('the troubleshooting page explains every reason and state', () => {
  const faults = Object.values(CONDITIONS).flatMap(({ faults }) => faults);
  const page = read('docs/troubleshooting.md');
  expect([...faults, ...REFUSAL_REASONS, ...SHARD_STATES].filter((word) => !page.includes(`\`${word}\``))).toEqual([]);
});
