import assert from 'node:assert/strict';
import { ApiObject, type ApiObjectProps, App, Chart } from 'cdk8s';
import { Code, ControllerRing, ShardedController, Sharder } from '../../src/index';
import { numbered } from '../../test/support/paas';
import { THREE_GENERATIONS } from '../../test/support/stack';
import { median } from '../../test/support/statistics';
import { millisecondsOf } from '../rig/load';
import { atMost, count, figure, scenario } from '../scenario';
import type { Size } from '../sizes';

const REPEATS = 5;

function fromConstructs(rings: number): App {
  const app = new App();
  const sharder = new Sharder(new Chart(app, 'sharder', { namespace: 'sharding-system' }), 'Sharder');
  for (const name of numbered('team', rings)) {
    const chart = new Chart(app, name, { namespace: name });
    const ring = new ControllerRing(chart, 'Ring', { sharder, name, resources: THREE_GENERATIONS });
    new ShardedController(chart, 'Controller', { ring, code: Code.fromImage('example.com/controller:1') });
  }
  return app;
}

function fromRawObjects(charts: ApiObjectProps[][]): App {
  const app = new App();
  for (const [chartId, manifests] of charts.entries()) {
    const chart = new Chart(app, `${chartId}`);
    for (const [id, manifest] of manifests.entries()) new ApiObject(chart, `${id}`, manifest);
  }
  return app;
}

async function synthMs(build: () => App): Promise<number> {
  const times: number[] = [];
  while (times.length < REPEATS) times.push(await millisecondsOf(() => build().synthYaml()));
  return median(times);
}

export const synth = ({ rings }: Size) =>
  scenario({
    title: 'Synthesis of rings with their controllers (bare: the same manifests as raw ApiObjects)',
    contenders: ['ours', 'bare'],
    figures: {
      base: figure(`${count(rings)} rings`, 'ms', atMost(1.5, 'bare')),
      growth: figure(`growth to ${count(3 * rings)}`, '×', atMost(3.3)),
    },
    async measure(contender) {
      const timeOf = (size: number) => {
        if (contender === 'ours') return synthMs(() => fromConstructs(size));
        const charts = fromConstructs(size).charts.map((chart) => chart.toJson());
        assert.equal(fromRawObjects(charts).synthYaml().length, fromConstructs(size).synthYaml().length);
        return synthMs(() => fromRawObjects(charts));
      };
      const base = await timeOf(rings);
      return { base, growth: (await timeOf(3 * rings)) / base };
    },
  });
