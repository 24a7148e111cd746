import { HEALTH_PORT } from '../../src/api/labels';
import { sleep } from '../../src/kube/time';
import type { LocalPod } from '../../test/cluster/pod';
import { numbered } from '../../test/support/paas';
import { millisecondsOf } from '../rig/load';
import { countWrites, cpuSeconds, peakMebibytes } from '../rig/meters';
import { populate } from '../rig/populate';
import { Rig } from '../rig/rig';
import { atMost, count, figure, scenario } from '../scenario';
import type { Population, Size } from '../sizes';

const SHARDS = numbered('shard', 3);
/** The ring's status is written once more, when the dead shard's Lease is deleted after a minute. */
const AFTERMATH_SHARE = 0.25;

/** Admission shares its thread with placement and with `/healthz`, which tells how long it would have waited. */
async function longestWaitMs({ address }: LocalPod, work: () => Promise<void>): Promise<number> {
  const probe = async () => (await fetch(`http://${address}:${HEALTH_PORT}/healthz`)).text();
  await probe();
  let longest = 0;
  let working = true;
  const keepProbing = async () => {
    for (; working; await sleep(20)) longest = Math.max(longest, await millisecondsOf(probe));
  };
  await Promise.all([keepProbing(), work().finally(() => (working = false))]);
  return longest;
}

/** Installs over objects that have no labels, which takes a sweep, and then fails a third of them over. */
async function installAndFailOver(rig: Rig, size: Population) {
  await populate(rig.client, size);
  const [dying] = await Promise.all([...SHARDS.map((shard) => rig.join(shard)), rig.watch()]);
  const startedAt = performance.now();
  await rig.install();
  await rig.atRest(SHARDS.length);
  const install = (rig.lastLabelAt - startedAt) / 1000;

  const failOver = async () => {
    await dying?.release();
    await rig.atRest(SHARDS.length - 1);
  };
  const wait = rig.contender === 'ours' ? await longestWaitMs(rig.sharder, failOver) : void (await failOver());
  return { install, wait };
}

async function idle(rig: Rig, seconds: number) {
  await sleep(AFTERMATH_SHARE * seconds * 1000);
  const writesSince = await countWrites(rig.cluster);
  const before = cpuSeconds(rig.sharder);
  await sleep(seconds * 1000);
  const idleCpu = (100 * (cpuSeconds(rig.sharder) - before)) / seconds;
  return { idleCpu, idleWrites: (await writesSince()).allButLeases };
}

export function footprint({ footprint: { idleSeconds, ...large } }: Size) {
  const small = { ...large, objects: large.objects / 10 };
  return scenario({
    title: `The sharder with ${count(large.namespaces)} namespaces, through install, sweep and failover`,
    contenders: ['ours', 'reference'],
    rounds: 1,
    figures: {
      smallPeak: figure(`peak RSS, ${count(small.objects)} objects`, 'MiB', atMost(128)),
      largePeak: figure(`peak RSS, ${count(large.objects)} objects`, 'MiB', atMost(128)),
      growth: figure('growth from one to the other', '×', atMost(1.15)),
      install: figure(`install over ${count(large.objects)} objects`, 's'),
      wait: figure("longest wait for the sharder's thread in the failover", 'ms'),
      idleCpu: figure(`CPU, idle for ${idleSeconds} s`, '% of a core', atMost(1)),
      idleWrites: figure('writes then, other than to Leases', '', atMost(0)),
    },
    async measure(contender) {
      const smallPeak = await Rig.during(contender, async (rig) => {
        await installAndFailOver(rig, small);
        return peakMebibytes(rig.sharder);
      });
      return Rig.during(contender, async (rig) => {
        const busy = await installAndFailOver(rig, large);
        const resting = await idle(rig, idleSeconds);
        const largePeak = peakMebibytes(rig.sharder);
        return { ...busy, ...resting, smallPeak, largePeak, growth: largePeak / smallPeak };
      });
    },
  });
}
