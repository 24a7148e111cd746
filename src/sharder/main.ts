import { parseArgs } from 'node:util';
import { setFlagsFromString } from 'node:v8';
import { KubeClient } from '../kube/client';
import { messageOf } from '../kube/errors';
import { jsonLogger } from '../runtime/log';
import { terminationSignal } from '../runtime/signals';
import { readConfig } from './config';
import { runSharder } from './manager';

const USAGE = 'usage: sharder --config FILE [--kubeconfig FILE]';

function fail(error: unknown): never {
  jsonLogger().error({}, messageOf(error));
  process.exit(1);
}

async function main(): Promise<void> {
  const { values } = parseArgs({
    options: { config: { type: 'string' }, kubeconfig: { type: 'string' }, help: { type: 'boolean', short: 'h' } },
  });
  if (values.help) {
    console.log(USAGE);
    return;
  }
  if (values.config === undefined) throw new Error(`--config is missing; ${USAGE}`);

  const config = readConfig(values.config);
  const client = KubeClient.connect('sharder', { kubeconfig: values.kubeconfig });
  await runSharder(config, client, jsonLogger(config.logLevel), terminationSignal());
}

// By default V8 lets garbage grow to several times the live heap. NODE_OPTIONS does not take this flag.
setFlagsFromString('--heap-growing-percent=30');

process.on('uncaughtException', (error) => {
  jsonLogger().error({ stack: error.stack }, 'the sharder crashed');
  process.exit(1);
});
main().then(() => process.exit(0), fail);
