import { App, Chart, Testing, Yaml } from 'cdk8s';
import { Deployment, EnvValue } from 'cdk8s-plus-28';
import { loadAll } from 'js-yaml';
import { everything } from '../../everything';
import { paas } from '../../paas';
import { expectRefusal } from '../../refusal';

test('cdk8s still writes 0o12 without quotes; once this fails, check whether the workaround can go', () => {
  expect(Yaml.stringify({ mode: '0o12' })).toBe('mode: 0o12\n');
});

describe('text', () => {
  const NUMERIC = ['0o12', '0O12', '-0o7', '0X1F', '0B1', '1e_3', '1e3_', '0_x1', '010', 'no', '2001-01-01'];

  test('that Kubernetes would read as something else is quoted wherever it is', () => {
    const { app, chart, ring } = paas({
      sharder: { namespace: '0o7' },
      ring: { name: '0o12', namespaceSelector: { matchLabels: { tier: '0X1F' } } },
      controller: { args: NUMERIC, env: { MODE: EnvValue.fromValue('0o12') } },
    });
    ring.grantMembership({ namespace: 'paas-system', name: '0o1' });
    ring.addMember(new Deployment(chart, 'Own', { containers: [{ image: 'a' }] }));
    const yaml = app.synthYaml();

    for (const text of NUMERIC) expect(yaml).toContain(`- "${text}"\n`);
    expect(yaml).not.toMatch(/[:-] 0[oX]\w+$/m);
    expect(JSON.parse(JSON.stringify(app.charts.flatMap((each) => each.toJson())))).toEqual(loadAll(yaml));
  });

  test('is quoted in every object that the constructs emit', () => {
    const objects = everything(new Chart(new App(), 'chart', { labels: { mode: '0o12' } }), 'A');
    expect(objects.length).toBeGreaterThan(30);
    expect(objects.filter((object) => !Yaml.stringify(object).includes('mode: "0o12"'))).toEqual([]);
  });

  test('is a plain string in what Testing.synth returns, and in a snapshot', () => {
    const { chart } = paas({ controller: { args: ['0o12'], podAnnotations: { mode: '0o12' } } });
    const { metadata, spec } = Testing.synth(chart).find(({ kind }) => kind === 'Deployment').spec.template;
    const values = { annotations: metadata.annotations, args: spec.containers[0].args };
    expect(values.args[0]).toBe('0o12');
    expect(values).toEqual({ annotations: { mode: '0o12' }, args: ['0o12'] });
    expect(values).toMatchInlineSnapshot(`
     {
       "annotations": {
         "mode": "0o12",
       },
       "args": [
         "0o12",
       ],
     }
    `);
  });

  test.each([
    ['the key "0o12"', 'start it with a letter', { podLabels: { '0o12': 'a' } }],
    ['U+2028', 'remove it', { args: ['a\u2028b'] }],
  ])('that cannot be quoted is refused: %s', (value, fix, controller) => {
    expectRefusal(() => paas({ controller }).all(), 'paas/Controller/Deployment', value, fix);
  });
});
