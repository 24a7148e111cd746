/** `npm run bench:publish`: makes the tables and the chart of the performance page from docs/performance.json. */
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { chart } from './chart';
import { withFigures } from './page';
import type { Results } from './results';

const file = (extension: string) => join(__dirname, `../docs/performance.${extension}`);

const results = JSON.parse(readFileSync(file('json'), 'utf8')) as Results;
const page = withFigures(readFileSync(file('md'), 'utf8'), results);
writeFileSync(file('svg'), chart(results));
writeFileSync(file('md'), page);
